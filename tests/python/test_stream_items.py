"""What a stream's items hold, what it says about the dataset, and what it refuses."""

import pickle
import shutil
from dataclasses import replace

import av
import numpy as np
import pytest
from dataset_reading import assert_true_to_index
from frame_streams import ALL, SMALL, indices, planned
from ommat import BadInputError, FrameStream
from robot_datasets import Camera, Spec, state_of, write_dataset


def test_a_stream_describes_its_selection(small):
    frames = FrameStream(small, cameras="wrist", episodes="1,3-4")
    assert (len(frames), frames.num_frames, frames.num_episodes, frames.fps) == (27, 27, 3, 30)
    assert frames.cameras == ["wrist"] and "top" not in frames.features
    assert frames.features["action"]["shape"] == (3,)
    assert frames.stats["observation.state"]["mean"].tolist() == state_of(50)
    assert sorted(indices(frames)) == list(range(12, 39))


def test_a_stream_without_cameras_reads_only_rows(small, tmp_path):
    folder = shutil.copytree(small, tmp_path / "copy", ignore=shutil.ignore_patterns("videos"))
    items = list(FrameStream(folder, cameras=[]))
    assert [indices(items)] == planned()
    assert_true_to_index(items, replace(SMALL, cameras=[]))


def test_items_are_arrays_of_their_own(small):
    first, second = (FrameStream(small).read(3) for _ in range(2))
    kinds = {key: (value.dtype, value.shape) for key, value in first.items() if key != "task"}
    assert kinds == {
        **dict.fromkeys(["top", "wrist"], (np.uint8, (3, 32, 48))),
        **dict.fromkeys(["observation.state", "action"], (np.float32, (3,))),
        **dict.fromkeys(["frame_index", "episode_index", "index", "task_index"], (np.int64, ())),
        "timestamp": (np.float32, ()),
    }
    first["top"][:] = 0
    assert_true_to_index([second, pickle.loads(pickle.dumps(second))], SMALL)


def test_read_counts_over_the_selection_and_leaves_the_stream_where_it_is(small):
    frames = FrameStream(small, episodes=np.array([5, 1]), shuffle=False)
    loop = iter(frames)
    assert indices(loop, 2) == [12, 13]
    items = [frames.read(index) for index in (7, np.int64(0), -1, 6)]
    assert indices(items) == [39, 12, 47, 18]
    assert_true_to_index(items, SMALL)
    assert indices(loop, 1) == [14]
    with pytest.raises(IndexError, match="no frame 16"):
        frames.read(16)


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_other_codecs_gaps_and_pictures_in_the_rows(tmp_path, version):
    cameras = [Camera("a", codec="av1"), Camera("b", codec="png"), Camera("c", codec="hevc", gop=9, b_frames=2)]
    spec = Spec((11, 6), version, cameras=cameras, gap=3)
    items = list(FrameStream(write_dataset(tmp_path, spec)))
    assert [indices(items)] == planned(spec=spec)
    assert_true_to_index(items, spec)


def test_large_frames_of_two_sizes_that_wait_for_their_items_equal_those_read_at_once(tmp_path):
    spec = Spec((50, 45), cameras=[Camera("a", (320, 240), gop=25), Camera("b", (274, 206), gop=25)])
    frames = FrameStream(write_dataset(tmp_path, spec), threads=3)
    for item in frames:
        assert_true_to_index([item], spec)
        np.testing.assert_equal(item, frames.read(item["index"]))
    assert frames.report()["decoded_groups"] == 8


@pytest.mark.parametrize(
    ("name", "camera", "count"),
    [
        ("lerobot-v20-gr1-picknplace", "observation.images.ego_view", 2096),
        ("lerobot-v21-franka-sim", "video.ego_view", 1667),
        ("lerobot-v30-droid", "observation.image.exterior_image_2_left", 722),
        ("lerobot-tiny-thirdparty/lerobotv2", None, 6),
        ("lerobot-tiny-thirdparty/lerobotv2-image", None, 6),
        ("lerobot-tiny-thirdparty/lerobotv3", None, 6),
    ],
)
def test_the_samples_stream_what_reading_by_index_gives(samples, name, camera, count):
    assert len(FrameStream(samples / name, cameras=camera)) == count
    frames = FrameStream(samples / name, cameras=camera, episodes=[0], decode_memory="8MiB")
    for item, _ in zip(frames, range(3), strict=False):
        np.testing.assert_equal(item, frames.read(item["frame_index"]))


def spoil_frame(path):
    with av.open(path) as video:
        packet = list(video.demux())[5]
    content = bytearray(path.read_bytes())
    content[packet.pos : packet.pos + packet.size] = b"\xff" * packet.size
    path.write_bytes(content)


@pytest.mark.parametrize("coverage", ["exact", "sampled"])
@pytest.mark.parametrize(
    ("file", "damage"),
    [
        ("videos/chunk-000/top/episode_000001.mp4", spoil_frame),
        ("videos/chunk-000/top/episode_000001.mp4", lambda path: path.write_bytes(path.read_bytes()[:-9])),
        ("videos/chunk-000/wrist/episode_000001.mp4", lambda path: path.unlink()),
        ("data/chunk-000/episode_000001.parquet", lambda path: path.write_bytes(b"")),
    ],
)
def test_damage_stops_the_epoch_which_goes_on_once_it_is_mended(tmp_path, file, damage, coverage):
    spec = replace(SMALL, lengths=(9, 20, 6), version="v2.1", cameras=[Camera("top", gop=20), Camera("wrist")])
    folder = write_dataset(tmp_path / "dataset", spec)
    shutil.copy(folder / file, tmp_path / "whole")
    damage(folder / file)

    loop, items = iter(FrameStream(folder, coverage=coverage)), []
    for _ in range(2):
        with pytest.raises(BadInputError, match="episode_000001"):
            items.extend(loop)
    (tmp_path / "whole").replace(folder / file)
    items.extend(loop)
    assert indices(items) == indices(FrameStream(folder, coverage=coverage))
    assert len(items) == 35
    assert_true_to_index(items, spec)


def test_an_absent_camera_is_named_with_the_way_to_choose_another(small, tmp_path):
    folder = shutil.copytree(small, tmp_path / "copy")
    shutil.rmtree(folder / "videos" / "top")
    with pytest.raises(BadInputError, match=r"'top'.*wrist.*cameras="):
        FrameStream(folder)
    assert sorted(indices(FrameStream(folder, cameras=["wrist"]))) == ALL


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"cameras": ["left"]}, "left.*top"),
        ({"episodes": [10]}, "10"),
        ({"episodes": "3-"}, "3-"),
        ({"episodes": 3}, "episodes is 3; give a list"),
        ({"episodes": [1.5]}, "whole number"),
        ({"delta_timestamps": {"action": [0.01]}}, "multiples of 1/30"),
        ({"delta_timestamps": {"action": [float("nan")]}}, "an offset of action is nan"),
        ({"delta_timestamps": {"torque": [0]}}, "'torque'.*action"),
        ({"resize": 224}, r"\(height, width\)"),
        ({"resize": (0, 5)}, "from 1 to 8192"),
        ({"pool_size": 0}, "pool_size is 0.*from 1 to 4096"),
        ({"seed": -1}, "seed is -1"),
        ({"rank": 2, "world_size": 2}, "rank from 0 to 1"),
        ({"even": True}, "'pad', 'drop'"),
        ({"coverage": "sampled", "shuffle": False}, "cannot read in order"),
        ({"fetch_workers": 65}, "at most 256"),
        ({"cache_memory": "much"}, "such as '512MiB'"),
    ],
)
def test_wrong_options_are_named_when_it_opens(small, options, words):
    with pytest.raises(BadInputError, match=words):
        FrameStream(small, **options)


def test_a_wrong_name_or_source(small, tmp_path):
    with pytest.raises(TypeError, match="'poolsize'; try 'pool_size'"):
        FrameStream(small, poolsize=3)
    with pytest.raises(BadInputError, match="meta/info.json"):
        FrameStream(tmp_path)
    with pytest.raises(ValueError, match="a path or a URL"):
        FrameStream(None)
