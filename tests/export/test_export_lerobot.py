"""LeRobot datasets without a job. `./run references exports` has LeRobot itself read such exports."""

import base64
import json
import shutil

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from exports import CUTS, files_in, meta_json, packets_in, read_lerobot, table_in
from lerobot_cases import DEPTH, RECORDING, SAMPLES, TOP, WRIST
from robot_datasets import Spec, read_index, state_of, task_of, write_dataset
from videos import read_video, write_video


def assert_clean(ommat, folder, *flags):
    report = json.loads(ommat("check", folder, "--json", "--threads", 1, *flags).stdout)
    assert (report["errors"], report["oddities"]) == ([], [])


def edit_info(folder, change):
    info = meta_json(folder)
    change(info)
    (folder / "meta/info.json").write_text(json.dumps(info))


def add_columns(folder, columns, features):
    (path,) = folder.glob("data/*/*")
    table = pq.read_table(path)
    for name, values in columns.items():
        table = table.append_column(name, values if isinstance(values, pa.Array) else pa.array(values))
    pq.write_table(table, path)
    edit_info(folder, lambda info: info["features"].update(features))


@pytest.mark.parametrize("name", CUTS)
def test_each_row_keeps_its_frames_and_no_other_frame_goes_along(name, export, ommat, out, tmp_path):
    spec, episodes, encoded = CUTS[name]
    source = write_dataset(tmp_path / "source", spec)
    before = files_in(source)
    done = export(source, "lerobot", "--episodes", ",".join(map(str, episodes)))
    assert files_in(source) == before

    indices = [index for episode in episodes for index in range(spec.start(episode), spec.start(episode + 1))]
    items = read_lerobot(out)
    assert [item["observation.state"] for item in items] == [state_of(index) for index in indices]
    assert [item["task"] for item in items] == [task_of(index) for index in indices]
    for number, camera in enumerate(spec.cameras):
        assert [read_index(item[camera.key]) for item in items] == [(index, number) for index in indices]
    assert [row["source_episode_index"] for row in table_in(out / "meta/episodes")] == episodes

    packets, original = packets_in(out.rglob("*.mp4")), set(packets_in(source.rglob("*.mp4")))
    assert len(packets) == len(indices)
    assert (set(packets) <= original) == (encoded == 0)
    assert (f"again for {encoded} episode" in done.stderr) == (encoded > 0)
    assert ("set the timestamps of 2 episodes" in done.stderr) == (spec.gap > 0)
    assert_clean(ommat, out)


def test_episodes_share_a_file_and_one_without_rows_is_counted(export, out, tmp_path):
    done = export(write_dataset(tmp_path / "source", Spec((5, 0, 4, 6), "v2.1")), "lerobot")
    assert (done.exported, done.left_out) == (3, {"no_rows": 1})
    (video,) = out.rglob("*.mp4")
    assert video.read_bytes().index(b"moov") < video.read_bytes().index(b"mdat")
    assert [pq.read_metadata(path).num_row_groups for path in out.glob("data/*/*")] == [3]


def test_a_video_with_more_frames_than_rows_gives_each_row_its_own(export, out, tmp_path):
    source = write_dataset(tmp_path / "source", Spec((12, 8), "v2.1"))
    for path in source.glob("data/*/*"):
        table = pq.read_table(path)
        pq.write_table(table.slice(2, 5) if len(table) == 12 else table.take([0, 2, 4, 6]), path)
    lines = [json.dumps({"episode_index": number, "length": length}) for number, length in enumerate((5, 4))]
    (source / "meta/episodes.jsonl").write_text("\n".join(lines))
    edit_info(source, lambda info: info.update(total_frames=9))
    assert "again for 1 episode" in export(source, "lerobot").stderr
    assert [read_index(item[TOP])[0] for item in read_lerobot(out)] == [2, 3, 4, 5, 6, 12, 14, 16, 18]


def test_lerobots_own_recording_keeps_its_rows_features_and_statistics(export, ommat, out):
    source = RECORDING / "dataset"
    export(source, "lerobot")
    for ours, theirs in zip(read_lerobot(out), read_lerobot(source), strict=True):
        assert ours.keys() == theirs.keys()
        assert all(np.array_equal(ours[key], theirs[key]) for key in ours)
    for key, feature in meta_json(source)["features"].items():
        assert meta_json(out)["features"][key] == feature

    ours, theirs = meta_json(out, "stats"), meta_json(source, "stats")
    assert {key: stats.keys() for key, stats in ours.items()} == {key: stats.keys() for key, stats in theirs.items()}
    for key, stats in theirs.items():
        # LeRobot measured the frames before they were encoded.
        for name in ("mean", "std", "count") if key in (TOP, DEPTH) else ("min", "max", "mean", "std", "count"):
            assert np.shape(ours[key][name]) == np.shape(stats[name])
            assert np.allclose(ours[key][name], stats[name], atol={TOP: 0.01, DEPTH: 2}.get(key, 1e-6)), (key, name)
    assert_clean(ommat, out)


def test_statistics_are_those_of_the_chosen_episodes(export, out):
    export(RECORDING / "dataset", "lerobot", "--episodes", "1,2", "--camera", WRIST)
    items, whole = read_lerobot(out), meta_json(out, "stats")
    assert meta_json(out)["video_path"] is None and TOP not in whole
    for key in ("action", "precise", "index", "episode_index", "timestamp"):
        values = np.array([item[key] for item in items]).reshape(len(items), -1)
        for name in ("min", "max", "mean", "std"):
            assert np.allclose(whole[key][name], getattr(values, name)(axis=0))
        for episode in table_in(out / "meta/episodes"):
            own = values[episode["dataset_from_index"] : episode["dataset_to_index"]]
            for percent in (1, 10, 50, 90, 99):
                assert np.allclose(episode[f"stats/{key}/q{percent:02}"], np.percentile(own, percent, axis=0))
    pixels = np.array([item[WRIST] for item in items]) / 255
    assert np.allclose(np.ravel(whole[WRIST]["std"]), pixels.std(axis=(0, 1, 2)))


def test_depth_that_must_be_encoded_again_loses_nothing(export, out, tmp_path):
    source = shutil.copytree(RECORDING / "dataset", tmp_path / "source")
    (path,) = source.glob(f"videos/{DEPTH}/*/*")
    codes = np.random.default_rng(0).integers(0, 4096, (21, 64, 96), np.uint16)
    frames = [av.VideoFrame.from_ndarray(each, format="gray12le") for each in codes]
    write_video(path, frames, "libx265", fps=30, pix_fmt="gray12le", gop_size=50)
    done = export(source, "lerobot", "--episodes", "1", "--camera", DEPTH)
    assert "again for 1 episode" in done.stderr and "left out 2 cameras" in done.stderr
    assert np.array_equal([item[DEPTH] for item in read_lerobot(out)], read_video(path, "gray12le")[0][9:14])


@pytest.mark.parametrize("name", SAMPLES)
def test_public_datasets_become_standard(name, samples, export, ommat, out):
    source, (camera, _, _) = samples / name, SAMPLES[name]
    rows = table_in(source / "data")
    last = int(rows[-1]["episode_index"])
    rows = [row for row in rows if row["episode_index"] == last]
    export(source, "lerobot", "--camera", camera, "--episodes", last)
    features = meta_json(out)["features"]
    for item, row in zip(read_lerobot(out, with_videos=False), rows, strict=True):
        for key in row.keys() - {"index", "episode_index", "timestamp", camera}:
            if isinstance(row[key], bytes):
                assert base64.b64decode(item[key]) == row[key]
            else:
                assert np.array_equal(np.ravel(item[key]), np.ravel(row[key]).astype(features[key]["dtype"])), key
    assert packets_in(out.rglob("*.mp4")) == packets_in(sorted(source.rglob("*.mp4"))[-1:])
    assert_clean(ommat, out, "--quick")


def test_odd_columns_become_what_lerobot_reads(export, out, tmp_path):
    source = write_dataset(tmp_path / "source", Spec((2, 1), cameras=[]))
    columns = {
        "clock": [2**62 + 1, 2**62 + 3, 0],
        "note": ["a", None, "c"],
        "boxes": [[1, 2], [], [3]],
        "grip": [0.0, 0.5, 1.0],
        "blob": [b"\xff\0", b"", b"x"],
        "half": pa.array(np.array([0.5, 1, 2], np.float16)),
    }
    add_columns(source, columns, {"grip": {"dtype": "int64", "shape": [1]}})
    done = export(source, "lerobot")
    items = read_lerobot(out)
    assert {key: [item[key] for item in items] for key in columns} == columns | {
        "note": ["a", "", "c"],
        "boxes": ["[1,2]", "[]", "[3]"],
        "blob": ["/wA=", "", "eA=="],
        "half": [0.5, 1, 2],
    }
    assert "'blob' as base64" in done.stderr.replace('"', "'") and "as JSON text" in done.stderr


def test_a_value_that_its_type_cannot_hold_is_an_error(export, out, tmp_path):
    source = write_dataset(tmp_path / "source", Spec((2, 1), cameras=[]))
    add_columns(source, {"level": [1, 2, 300]}, {"level": {"dtype": "uint8", "shape": [1]}})
    assert "episode 1: 'level' has values that are no uint8" in export(source, "lerobot", code=2).stderr
    assert list(out.parent.iterdir()) == []


def test_splits_tasks_and_companions_follow_the_episodes(export, out, tmp_path):
    source = write_dataset(tmp_path / "source", Spec((4, 4, 4, 4), "v2.1", cameras=[]))
    edit_info(source, lambda info: info.update(splits={"train": "0:2", "val": "2:3", "test": "3:4"}))
    (source / "LICENSE").write_text("CC0")
    for path in source.glob("data/*/*"):
        table = pq.read_table(path)
        place = table.schema.get_field_index("task_index")
        pq.write_table(table.set_column(place, "task_index", pa.array(table[place].to_numpy() * 10)), path)
    tasks = [{"task_index": 10 * number, "task": task_of(4 * number)} for number in (2, 0, 1)]
    (source / "meta/tasks.jsonl").write_text("\n".join(map(json.dumps, tasks)))
    export(source, "lerobot", "--episodes", "1,3")
    assert meta_json(out)["splits"] == {"train": "0:1", "test": "1:2"}
    assert [item["task"] for item in read_lerobot(out)] == [task_of(4)] * 4 + [task_of(12)] * 4
    assert (out / "LICENSE").read_text() == "CC0"


def test_language_entries_stay_with_their_rows_when_the_clock_is_set(export, out, tmp_path):
    source = write_dataset(tmp_path / "source", Spec((4,), gap=6, fps=10))
    plan = {"role": "assistant", "content": "plan", "style": "plan", "timestamp": 0.8, "camera": None}
    call = {"type": "function", "function": {"name": "say", "arguments": {"text": "hello"}}}
    speech = {"role": "assistant", "content": None, "style": None, "camera": None}
    columns = {
        "language_persistent": [[plan]] * 4,
        "language_events": [[], [speech | {"tool_calls": [call]}], [], None],
    }
    add_columns(source, columns, {key: {"dtype": "language", "shape": [1]} for key in columns})
    export(source, "lerobot")
    items = read_lerobot(out)
    assert items[0]["language_persistent"] == [plan | {"timestamp": items[2]["timestamp"], "tool_calls": None}]
    assert [len(item["language_events"]) for item in items] == [0, 1, 0, 0]
    assert json.loads(items[1]["language_events"][0]["tool_calls"][0]) == call


def test_a_damaged_episode_is_named_and_nothing_is_left(export, out, tmp_path):
    source = write_dataset(tmp_path / "source", Spec(version="v2.1"))
    max(source.rglob("*.mp4")).unlink()
    assert "episode_000002.mp4: is missing" in export(source, "lerobot", code=2).stderr
    assert list(out.parent.iterdir()) == []
    assert export(source, "lerobot", "--episodes", "0-1").exported == 2


@pytest.mark.parametrize(
    "flags",
    [
        ["folders"],
        ["lerobot", "--only", "yes"],
        ["lerobot", "--min-probability", "0.5"],
        ["lerobot", "--drop-duplicates"],
    ],
)
def test_what_needs_answers_needs_a_job(flags, export):
    assert "needs a job's answers" in export(RECORDING / "dataset", *flags, code=2).stderr
