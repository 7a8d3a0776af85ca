import io
import json
import shutil
from dataclasses import replace

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from dataset_reading import (
    EPISODES,
    ROWS,
    assert_true_to_index,
    assert_whole,
    edit_cells,
    edit_json,
    edit_lines,
    edit_table,
    read_fixture,  # noqa: F401
)
from PIL import Image
from robot_datasets import Camera, Spec, draw_index, read_index, state_of, write_dataset

TOP = Camera().key
LENGTHS = (12, 7, 1, 9, 14)
MIXED = Spec(LENGTHS, cameras=[Camera(b_frames=2, gop=5), Camera("wrist", codec="png")])
HARD = {
    "v2.1": replace(MIXED, version="v2.1"),
    "every codec": Spec(cameras=[Camera(name, codec=name) for name in ("av1", "h264", "hevc", "mpeg4", "png", "jpeg")]),
    "files that roll over apart": Spec(
        LENGTHS, episodes_per_file=4, cameras=[Camera("a", episodes_per_file=2), Camera("b", episodes_per_file=3)]
    ),
    "drifting offsets": Spec(LENGTHS, cameras=[Camera("a", drift=0.45), Camera("b", drift=-0.45)]),
    "gaps in time": replace(MIXED, gap=4),
    "episodes that start inside a GOP": Spec(
        LENGTHS,
        cameras=[Camera(name, codec=name, b_frames=3, gop=16, one_take=True) for name in ("h264", "hevc", "mpeg4")],
    ),
    "the index last": Spec(cameras=[Camera(index_first=False, b_frames=2, gop=250)]),
    "tasks out of order": Spec(shuffle_tasks=True),
    "tasks out of order in v2.1": Spec(shuffle_tasks=True, version="v2.1"),
    "row groups across episodes": replace(MIXED, row_group_rows=5),
    "one row group": replace(MIXED, row_group_rows=1000),
    "an empty episode": Spec((4, 0, 5)),
    "times beyond the precision of float32": Spec((4, 5, 6), gap=20_000),
}


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("mixed"), MIXED)


@pytest.mark.parametrize("case", HARD)
def test_every_row_gets_its_own_frame(case, read, ommat, tmp_path):
    assert_whole(read(write_dataset(tmp_path, HARD[case])).items, HARD[case])
    report = json.loads(ommat("check", tmp_path, "--json").stdout)
    assert (report["errors"], report["oddities"], report["frames"]) == ([], [], sum(HARD[case].lengths))


def test_frames_count_within_the_selection(read, mixed):
    reading = read(mixed, episodes="3-4, 1,1", frames=[29, 0, 7, 6])
    assert reading.about["frames"] == 7 + 9 + 14
    assert [item["index"] for item in reading.items] == [42, 12, 20, 18]
    assert_true_to_index(reading.items, MIXED)


def test_only_chosen_cameras_are_read(read, mixed):
    for cameras in ([], ["wrist"], [TOP]):
        reading = read(mixed, cameras=cameras, episodes="2")
        assert {TOP, "wrist"} & reading.items[0].keys() == {TOP, "wrist"} & reading.about["features"].keys()
        assert {TOP, "wrist"} & reading.items[0].keys() == set(cameras)


def test_steps_outside_the_episode_repeat_its_edge_and_are_masked(read, mixed):
    steps = np.array([-2, 0, 8, 1])
    for item in read(mixed, delta_timestamps={key: list(steps / 30) for key in (TOP, "wrist", "action")}).items:
        start = MIXED.start(int(item["episode_index"]))
        wanted = item["index"] + steps
        shown = wanted.clip(start, start + LENGTHS[item["episode_index"]] - 1).tolist()
        assert (-item["action"]).tolist() == [state_of(index) for index in shown]
        for key in (TOP, "wrist"):
            assert [read_index(frame)[0] for frame in item[key]] == shown
        for key in (TOP, "wrist", "action"):
            assert item[f"{key}_is_pad"].tolist() == (wanted != shown).tolist()


def test_resizing(read, mixed):
    items = read(mixed, resize=[20, 36]).items
    assert_whole(items, MIXED)
    assert items[5][TOP].shape == (3, 20, 36)
    expected = Image.fromarray(draw_index(5, 1, (96, 64))).resize((36, 20), Image.Resampling.BILINEAR)
    assert np.array_equal(items[5]["wrist"], np.transpose(expected, (2, 0, 1)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cameras": ["top"]}, f"has no camera 'top'; choose among {TOP}, wrist"),
        ({"episodes": "4-5"}, "has no episode 5; its 5 episodes run from 0 to 4"),
        ({"episodes": "3-1"}, "write 1-3"),
        ({"episodes": "1;2"}, "write them like 0,3-7"),
        ({"episodes": "-1"}, "write them like 0,3-7"),
        ({"episodes": "0-99999999999"}, "more than the limit"),
        ({"frames": [43]}, "has no frame 43"),
        ({"delta_timestamps": {"action": [0.05]}}, "give multiples of 1/30 s"),
        ({"delta_timestamps": {"actions": [0]}}, "choose among observation.state, action"),
        ({"delta_timestamps": {"action": []}}, "has 0 offsets"),
        ({"resize": [0, 10]}, "give sides from 1"),
    ],
)
def test_a_wrong_choice_is_named(options, message, read, mixed):
    assert message in read(mixed, fails=True, **options).error


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_statistics_are_those_of_all_rows(version, read, tmp_path):
    write_dataset(tmp_path, Spec(LENGTHS, version, cameras=[]))
    states = np.array([state_of(index) for index in range(sum(LENGTHS))])
    stats = read(tmp_path, episodes="1").about["stats"]["observation.state"]
    assert stats["count"] == [len(states)]
    for name in ("min", "max", "mean", "std"):
        assert stats[name] == pytest.approx(getattr(states, name)(axis=0))


def test_v20_has_its_statistics_in_one_file(read, tmp_path):
    spec, stats = replace(MIXED, version="v2.0"), {"action": {"mean": [1.5, 2, 3]}}
    (write_dataset(tmp_path, spec) / "meta/episodes_stats.jsonl").unlink()
    (tmp_path / "meta/stats.json").write_text(json.dumps(stats))
    reading = read(tmp_path)
    assert (reading.about["version"], reading.about["stats"]) == ("v2.0", stats)
    assert_whole(reading.items, spec)


def test_json_as_python_and_editors_write_it(read, tmp_path):
    spec = Spec(version="v2.1", cameras=[])
    write_dataset(tmp_path, spec)
    edit_lines(tmp_path / "meta/episodes.jsonl", lambda lines: [line | {"score": np.nan} for line in lines[::-1]])
    edit_json(tmp_path / "meta/info.json", codebase_version="V2.1", note='a "NaN" \\', limit=-np.inf)
    for path in (tmp_path / "meta").iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n").rstrip())
    assert_whole(read(tmp_path).items, spec)


def test_files_as_other_writers_leave_them(read, tmp_path):
    write_dataset(tmp_path, MIXED)
    edit_table(tmp_path / ROWS, lambda table: table, write_statistics=False, row_group_size=6, compression="zstd")
    episodes = pq.read_table(tmp_path / EPISODES).drop_columns([f"videos/{TOP}/from_timestamp", "dataset_to_index"])
    pq.write_table(episodes[3:], tmp_path / EPISODES)
    pq.write_table(episodes[:3], tmp_path / EPISODES.replace("file-000", "file-001"))
    edit_table(tmp_path / "meta/tasks.parquet", lambda table: table.rename_columns(["task_index", "__index_level_0__"]))
    edit_json(tmp_path / "meta/info.json", total_episodes=100, total_frames=1)
    assert_whole(read(tmp_path).items, MIXED)


def test_columns_of_every_kind(read, tmp_path):
    write_dataset(tmp_path, Spec((2,), cameras=[]))
    events = [[{"role": "user", "content": 'say "é"\n', "timestamp": 1.0, "camera": None}], []]
    columns = {
        "done": pa.array([False, True]),
        "small": pa.array([-3, 4], pa.int8()),
        "large": pa.array([2**62 + 1, 0]),
        "half": pa.array(np.array([0.5, -2], np.float16)),
        "grid": pa.array([[[1, 2], [3, 4]], [[5, 6], [7, 8]]], pa.large_list(pa.list_(pa.uint8()))),
        "note": pa.array(["é", ""]).dictionary_encode(),
        "blob": pa.array([b"\x80\x04", b""]),
        "ragged": pa.array([[1], [2, 3]]),
        "language_events": pa.array(events),
    }
    edit_table(tmp_path / ROWS, lambda table: pa.table(dict(zip(table.column_names, table, strict=True)) | columns))
    calls = pa.ListArray.from_arrays([0, 1], pa.array(['{"name": "say"}'], pa.json_()))
    persistent = pa.ListArray.from_arrays([0, 1, 1], pa.StructArray.from_arrays([calls], ["tool_calls"]))
    edit_table(tmp_path / ROWS, lambda table: table.append_column("language_persistent", persistent))
    items = read(tmp_path).items
    for name, column in columns.items():
        values = [item[name].tolist() if isinstance(item[name], np.ndarray) else item[name] for item in items]
        assert values == column.to_pylist()
    assert items[0]["language_persistent"] == [{"tool_calls": [{"name": "say"}]}]
    assert [items[0][name].dtype for name in ("done", "small", "half")] == [np.bool_, np.int64, np.float32]


def test_rows_that_count_time_from_one_step_are_paired_in_order(read, ommat, tmp_path):
    write_dataset(tmp_path, MIXED)
    edit_cells(tmp_path / ROWS, "timestamp", dict(enumerate((row + 1) / 30 for n in LENGTHS for row in range(n))))
    assert_whole(read(tmp_path).items, MIXED)
    oddities = json.loads(ommat("check", tmp_path, "--json").stdout)["oddities"]
    assert ("late_clock", "0-4") in [(group["kind"], group["episodes"]) for group in oddities]


@pytest.mark.parametrize(
    ("frames_late", "options"),
    [
        (2, {}),
        (0, {"use_editlist": "0"}),
        (0, {"movflags": "negative_cts_offsets"}),
        (0, {"movflags": "frag_keyframe+empty_moov"}),
    ],
)
def test_videos_whose_clocks_other_writers_set(frames_late, options, mixed, read, tmp_path):
    path = next(shutil.copytree(mixed, tmp_path, dirs_exist_ok=True).rglob("*.mp4"))
    with av.open(io.BytesIO(path.read_bytes())) as source, av.open(path, "w", options=options) as late:
        stream = late.add_stream_from_template(source.streams.video[0])
        for packet in source.demux():
            if packet.dts is not None:
                shift = round(frames_late / 30 / packet.time_base)
                packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                late.mux(packet)
    assert_whole(read(tmp_path).items, MIXED)


def test_time_decides_where_a_video_has_more_frames_than_rows(read, tmp_path):
    write_dataset(tmp_path, Spec((8,), "v2.1"))
    edit_table(next(tmp_path.rglob("*.parquet")), lambda table: table.take([1, 2, 5]))
    edit_lines(tmp_path / "meta/episodes.jsonl", lambda lines: [lines[0] | {"length": 3}])
    assert [read_index(item[TOP])[0] for item in read(tmp_path).items] == [1, 2, 5]


def test_opening_reads_nothing_for_each_episode(read, tmp_path):
    few, many = (write_dataset(tmp_path / str(n), Spec([1] * n, "v2.1", repeat=True)) for n in (2, 40))
    assert read(few, frames=[]).about["requests_to_open"] == read(many, frames=[]).about["requests_to_open"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"storage_format": "lance"}, "stored in Lance"),
        ({"codebase_version": "v4.0"}, "codebase_version is 'v4.0'"),
        ({"fps": 0}, "needs an fps"),
        ({"features": None}, "has no features"),
        ({"video_path": None}, "has no video_path"),
        ({"data_path": "data/{part:03d}.parquet"}, "has the field '{part:03d}'"),
        ({"data_path": "../rows.parquet"}, "../rows.parquet"),
    ],
)
def test_info_that_cannot_be_followed(changes, message, read, tmp_path):
    edit_json(write_dataset(tmp_path, Spec((2,))) / "meta/info.json", **changes)
    assert message in read(tmp_path, fails=True).error
