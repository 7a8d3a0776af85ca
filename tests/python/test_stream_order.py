"""Which frames a stream gives, and in which order."""

from collections import Counter

import av
import numpy as np
import pytest
from dataset_reading import assert_true_to_index, assert_whole
from frame_streams import ALL, SMALL, indices, planned
from ommat import BadInputError, FrameStream
from robot_datasets import COLUMNS, ROWS, Camera, Spec, read_index, write_dataset


def film(path, shown, number, encoder, options):
    """The bits of `draw_index` in cells of 4x4, at a fifth of the cost of drawing frame by frame."""
    bits = ((8 * np.array(shown) + number)[:, None] >> np.arange(ROWS * COLUMNS) & 1).reshape(-1, ROWS, COLUMNS)
    grey = (30 + 190 * bits).astype(np.uint8).repeat(4, 1).repeat(4, 2)
    with av.open(path, "w") as video:
        stream = video.add_stream(encoder, rate=30, width=4 * COLUMNS, height=4 * ROWS, options=options)
        for pts, planes in enumerate(np.concatenate([grey, np.full_like(grey[:, ::2], 128)], axis=1)):
            frame = av.VideoFrame.from_numpy_buffer(planes, "yuv420p")
            frame.pts = pts
            video.mux(stream.encode(frame))
        video.mux(stream.encode())


def test_an_epoch_of_45000_frames_gives_each_once_for_each_camera(tmp_path):
    size = (4 * COLUMNS, 4 * ROWS)
    cameras = [Camera("top", size, episodes_per_file=40), Camera("wrist", size, "mpeg4", episodes_per_file=23)]
    spec = Spec([280, 320] * 75, cameras=cameras, episodes_per_file=64, repeat=True)
    folder = write_dataset(tmp_path, spec)
    codings = [("libx264", {"preset": "ultrafast", "g": "12"}), ("mpeg4", {"g": "30", "bf": "2"})]
    for number, (camera, (encoder, options)) in enumerate(zip(cameras, codings, strict=True)):
        for file, episodes in spec.files(camera.episodes_per_file):
            path = folder / spec.video_path.format(video_key=camera.key, chunk_index=0, file_index=file)
            shown = range(spec.start(episodes[0]), spec.start(episodes[-1] + 1))
            film(path, shown, number, encoder, options | {"threads": "1"})

    rows, cells = [], []
    for rank in range(3):
        for item in FrameStream(folder, rank=rank, world_size=3, seed=5):
            rows.append(int(item["index"]))
            cells.append(item["top"][1, 2::4, 2::4].tobytes() + item["wrist"][1, 2::4, 2::4].tobytes())
    assert sorted(rows) == list(range(45_000))
    bits = np.frombuffer(b"".join(cells), np.uint8).reshape(45_000, 2, ROWS * COLUMNS) > 127
    assert np.array_equal(bits @ (1 << np.arange(ROWS * COLUMNS)), 8 * np.array(rows)[:, None] + [0, 1])


@pytest.mark.parametrize(("seed", "epoch", "pool_size", "ranks"), [(0, 0, 32, 1), (7, 2, 3, 1), (2**64 - 1, 5, 1, 4)])
def test_the_order_is_the_pools(small, seed, epoch, pool_size, ranks):
    for rank, wanted in enumerate(planned(seed, epoch, pool_size, ranks=ranks)):
        frames = FrameStream(small, seed=seed, pool_size=pool_size, rank=rank, world_size=ranks)
        frames.set_epoch(epoch)
        items = list(frames)
        assert (indices(items), len(frames)) == (wanted, len(wanted))
        assert_true_to_index(items, SMALL)


@pytest.mark.parametrize(
    "options",
    [
        {"threads": 1, "prefetch_episodes": 0, "decode_memory": 0},
        {"threads": 7, "decode_memory": "40KiB"},
        {"threads": 3, "fetch_workers": 1, "cache_memory": 0},
    ],
)
def test_the_options_of_speed_change_no_item(small, options):
    items = list(FrameStream(small, pool_size=3, **options))
    assert [indices(items)] == planned(pool_size=3)
    assert_true_to_index(items, SMALL)


def test_each_loop_starts_the_epoch_again_and_ends_the_one_before(small):
    frames = FrameStream(small)
    first = iter(frames)
    indices(first, 5)
    assert [indices(frames)] == [indices(frames)] == planned()
    with pytest.raises(BadInputError, match="started again"):
        next(first)


def test_without_shuffling_the_ranks_read_consecutive_parts(small):
    parts = [list(FrameStream(small, shuffle=False, rank=rank, world_size=3)) for rank in range(3)]
    assert [len(part) for part in parts] == [34, 34, 33]
    assert_whole(sum(parts, []), SMALL)


@pytest.mark.parametrize(("even", "count", "distinct"), [("pad", 26, 101), ("drop", 25, 100)])
def test_even_gives_all_ranks_one_count(small, even, count, distinct):
    streams = [FrameStream(small, even=even, rank=rank, world_size=4) for rank in range(4)]
    parts = [indices(frames) for frames in streams]
    assert [len(part) for part in parts] == [len(frames) for frames in streams] == [count] * 4
    assert len(set(sum(parts, []))) == distinct


def test_more_ranks_than_frames(small):
    assert [indices(FrameStream(small, episodes=[4], rank=rank, world_size=2)) for rank in (0, 1)] == [[38], []]
    assert indices(FrameStream(small, episodes=[4], rank=1, world_size=2, even="pad")) == [38]
    assert (
        indices(FrameStream(small, episodes=[2])) == indices(FrameStream(small, episodes=[2], coverage="sampled")) == []
    )


def test_sampled_coverage_draws_with_replacement_from_a_turning_pool(small):
    frames = FrameStream(small, coverage="sampled", pool_size=2, seed=3)
    items = list(frames)
    assert len(items) == len(frames) == len(ALL)
    assert max(Counter(indices(items)).values()) > 1
    assert len({int(item["episode_index"]) for item in items}) > 2
    assert_true_to_index(items, SMALL)


@pytest.mark.parametrize("memory", ["512MiB", "60KiB"])
def test_steps_show_their_own_frames_and_pad_at_the_episodes_ends(small, memory):
    steps = [-6, 0, 0, 1, 25]
    deltas = {key: [step / 30 for step in steps] for key in ("wrist", "action")}
    frames = FrameStream(small, delta_timestamps=deltas, resize=(16, 24), decode_memory=memory, threads=3)
    for item in frames:
        episode, index = int(item["episode_index"]), int(item["index"])
        shown = [min(max(index + step, SMALL.start(episode)), SMALL.start(episode + 1) - 1) for step in steps]
        assert (item["wrist"].shape, item["top"].shape) == ((5, 3, 16, 24), (3, 16, 24))
        assert [read_index(picture) for picture in item["wrist"]] == [(row, 1) for row in shown]
        assert (-item["action"][:, 0]).tolist() == shown
        pads = [row != index + step for row, step in zip(shown, steps, strict=True)]
        assert item["wrist_is_pad"].tolist() == item["action_is_pad"].tolist() == pads
    assert frames.report()["items"] == len(ALL)


def test_a_long_gop_is_decoded_once_for_as_many_items_as_the_memory_holds(tmp_path):
    spec = Spec([100] * 4, cameras=[Camera(size=(48, 32), gop=250, b_frames=3)])
    folder = write_dataset(tmp_path, spec)

    def passes(memory):
        frames = FrameStream(folder, decode_memory=memory, threads=1)
        assert_true_to_index(frames, spec)
        return frames.report()["decoded_groups"]

    assert passes("512MiB") == 4
    assert passes(0) == 400
    # A kept frame takes about 5 KB, so this holds 100 of them: 25 for each GOP.
    assert 4 < passes("600KB") <= 400 / 10
