"""Damage stops a reader before any wrong frame, and `check` names it."""

import json
import random
import shutil
import subprocess
from dataclasses import replace

import av
import pytest
from dataset_reading import (
    EPISODES,
    ROWS,
    assert_true_to_index,
    edit_cells,
    edit_lines,
    edit_table,
    read_fixture,  # noqa: F401
)
from robot_datasets import Camera, Spec, write_dataset

V3 = Spec((12, 7, 9), cameras=[Camera("top"), Camera("wrist", codec="png")])
V2 = replace(V3, version="v2.1")
VIDEO = "videos/top/chunk-000/file-000.mp4"
V2_VIDEO = "videos/chunk-000/top/episode_000001.mp4"
V2_ROWS = "data/chunk-000/episode_000001.parquet"
FROM, TO = "videos/top/from_timestamp", "videos/top/to_timestamp"


def cut(path, missing):
    path.write_bytes(path.read_bytes()[:-missing])


def overwrite_frame(path, number):
    with av.open(path) as video:
        packet = list(video.demux())[number]
    data = bytearray(path.read_bytes())
    data[packet.pos : packet.pos + packet.size] = b"\xff" * packet.size
    path.write_bytes(data)


def film_again(folder, spec, path, **changes):
    """Puts another dataset's video in place of this one's."""
    shutil.copy(write_dataset(folder.parent / "other", replace(spec, **changes)) / path, folder / path)


def shift_episode(folder, episode, frames):
    edit_cells(folder / EPISODES, FROM, {episode: (V3.start(episode) + frames) / 30})
    edit_cells(folder / EPISODES, TO, {episode: (V3.start(episode + 1) + frames) / 30})


def set_length(folder, length):
    edit_lines(folder / "meta/episodes.jsonl", lambda lines: [lines[0], lines[1] | {"length": length}, lines[2]])


def take_rows(path, rows):
    edit_table(path, lambda table: table.take(list(rows)))


# The dataset, the damage, and the kind and episodes that `check` reports.
DAMAGE = {
    "rows missing at the end": (V3, lambda d: take_rows(d / ROWS, range(26)), "row_count", "2"),
    "a row missing": (V3, lambda d: take_rows(d / ROWS, [*range(14), *range(15, 28)]), "row_count", "1"),
    "a row in place of another": (V2, lambda d: take_rows(d / V2_ROWS, [0, 1, 1, 3, 4, 5, 6]), "bad_rows", "1"),
    "a length too small": (V2, lambda d: set_length(d, 6), "row_count", "1"),
    "a length too large": (V2, lambda d: set_length(d, 8), "row_count", "1"),
    "a length of nothing": (V2, lambda d: set_length(d, 0), "row_count", "1"),
    "indices against the length": (
        V3,
        lambda d: edit_cells(d / EPISODES, "dataset_to_index", {1: 18}),
        "row_count",
        "1",
    ),
    "the last episode unlisted": (V3, lambda d: take_rows(d / EPISODES, [0, 1]), "metadata", ""),
    "an episode unlisted": (V2, lambda d: edit_lines(d / "meta/episodes.jsonl", lambda e: e[::2]), "metadata", ""),
    "an episode listed twice": (V3, lambda d: take_rows(d / EPISODES, [0, 1, 1, 2]), "metadata", ""),
    "a list of episodes cut short": (V2, lambda d: cut(d / "meta/episodes.jsonl", 9), "metadata", ""),
    "info cut short": (V2, lambda d: cut(d / "meta/info.json", 9), "metadata", ""),
    "no tasks": (V3, lambda d: (d / "meta/tasks.parquet").unlink(), "missing_file", ""),
    "an unknown task": (V3, lambda d: edit_cells(d / ROWS, "task_index", {13: 7}), "unknown_task", "1"),
    "no rows": (V2, lambda d: (d / V2_ROWS).unlink(), "missing_file", "1"),
    "rows cut short": (V2, lambda d: cut(d / V2_ROWS, 100), "damaged_file", "1"),
    "an empty file of rows": (V2, lambda d: (d / V2_ROWS).write_bytes(b""), "damaged_file", "1"),
    "another episode's rows": (V2, lambda d: edit_cells(d / V2_ROWS, "episode_index", {0: 2}), "bad_rows", "1"),
    "a column missing": (V2, lambda d: edit_table(d / V2_ROWS, lambda t: t.drop_columns("action")), "bad_rows", "1"),
    "a short vector": (V3, lambda d: edit_cells(d / ROWS, "action", {13: [1.0]}), "bad_rows", "1"),
    "a timestamp missing": (V3, lambda d: edit_cells(d / ROWS, "timestamp", {13: None}), "bad_rows", "1"),
    "a time that stands still": (V3, lambda d: edit_cells(d / ROWS, "timestamp", {13: 0.0}), "bad_rows", "1"),
    "a time in the next episode": (V3, lambda d: edit_cells(d / ROWS, "timestamp", {18: 7 / 30}), "no_frame", "1"),
    "a time between frames": (V3, lambda d: edit_cells(d / ROWS, "timestamp", {13: 1.5 / 30}), "no_frame", "1"),
    "a picture missing": (V3, lambda d: edit_cells(d / ROWS, "wrist", {13: None}), "no_frame", "1"),
    "a broken picture": (V3, lambda d: edit_cells(d / ROWS, "wrist", {13: {"bytes": b"?"}}), "damaged_frame", "1"),
    "no video": (V2, lambda d: (d / V2_VIDEO).unlink(), "missing_file", "1"),
    "an empty video": (V2, lambda d: (d / V2_VIDEO).write_bytes(b""), "damaged_file", "1"),
    "a video cut short": (V3, lambda d: cut(d / VIDEO, 10), "damaged_file", "2"),
    "a broken frame": (V3, lambda d: overwrite_frame(d / VIDEO, 14), "damaged_frame", "1"),
    "a video a frame short": (V2, lambda d: film_again(d, V2, V2_VIDEO, lengths=(12, 6, 9)), "no_frame", "1"),
    "a frame lost in a shared video": (V3, lambda d: film_again(d, V3, VIDEO, lengths=(11, 7, 9)), "no_frame", "0-2"),
    "a gap in the video alone": (V2, lambda d: film_again(d, V2, V2_VIDEO, gap=2), "no_frame", "1"),
    "an offset that drifted too far": (V3, lambda d: shift_episode(d, 1, 0.7), "no_frame", "1-2"),
    "an offset a frame early": (V3, lambda d: shift_episode(d, 2, -1), "no_frame", "2"),
    "offsets that are all zero": (V3, lambda d: edit_cells(d / EPISODES, FROM, {1: 0.0, 2: 0.0}), "no_frame", "1-2"),
}


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    return {spec.version: write_dataset(tmp_path_factory.mktemp("original"), spec) for spec in (V2, V3)}


@pytest.fixture
def copy(originals, tmp_path):
    return lambda spec: shutil.copytree(originals[spec.version], tmp_path / "copy")


@pytest.mark.parametrize("case", DAMAGE)
def test_damage_is_an_error(case, copy, read, ommat):
    spec, damage, kind, episodes = DAMAGE[case]
    damage(folder := copy(spec))
    reading = read(folder, fails=True)
    assert_true_to_index(reading.items, spec)
    assert str(folder) in reading.error

    report = json.loads(ommat("check", folder, "--json", code=1).stdout)
    assert not report["ok"]
    assert [(group["kind"], group["episodes"]) for group in report["errors"]] == [(kind, episodes)]
    assert reading.error.strip() in report["errors"][0]["messages"]


def test_the_episodes_beside_a_damaged_one_are_read(copy, read):
    take_rows((folder := copy(V3)) / ROWS, [*range(14), *range(15, 28)])
    items = read(folder, episodes="0,2").items
    assert len(items) == 12 + 9
    assert_true_to_index(items, V3)


def test_an_absent_camera_is_named_with_the_others(copy, read):
    shutil.rmtree((folder := copy(V3)) / "videos")
    assert "no video of the camera 'top'" in (error := read(folder, fails=True).error)
    assert "choose among wrist with --camera" in error
    assert len(read(folder, cameras=["wrist"]).items) == 28


def test_check_lists_every_fault_and_quick_leaves_out_decoding(copy, ommat):
    folder = copy(V2)
    overwrite_frame(folder / V2_VIDEO.replace("01.", "00."), 4)
    (folder / V2_VIDEO).unlink()
    cut(folder / V2_ROWS, 100)
    edit_cells(folder / V2_ROWS.replace("01.", "02."), "task_index", {0: 9})

    def errors(*options):
        report = json.loads(ommat("check", folder, "--json", *options, code=1).stdout)
        return {(group["kind"], group["camera"], group["episodes"]) for group in report["errors"]}

    quick = {("missing_file", "top", "1"), ("damaged_file", None, "1"), ("unknown_task", None, "2")}
    assert errors("--quick") == quick
    assert errors() == quick | {("damaged_frame", "top", "0")}
    assert "No errors" in ommat("check", folder, "--episodes", "0", "--camera", "wrist").stdout


def test_one_fault_does_not_hide_another_in_the_same_episode(copy, ommat):
    folder = copy(V2)
    (folder / "meta/tasks.jsonl").unlink()
    edit_table(folder / V2_ROWS, lambda table: table.drop_columns("action"))
    overwrite_frame(folder / V2_VIDEO, 4)
    errors = json.loads(ommat("check", folder, "--json", code=1).stdout)["errors"]
    found = [(group["kind"], group["episodes"]) for group in errors]
    assert found == [("missing_file", ""), ("bad_rows", "1"), ("damaged_frame", "1")]


def test_check_keeps_its_output_short(ommat, tmp_path):
    shutil.rmtree(write_dataset(tmp_path, Spec([1] * 50, "v2.1", cameras=[Camera("top")], repeat=True)) / "videos")
    text = ommat("check", tmp_path, code=1).stdout
    assert "error: missing_file, camera top, episodes 0-49" in text
    assert text.count("is missing") == 20
    assert "50 in all" in text


def test_check_wants_a_dataset(ommat, tmp_path):
    assert "has no meta/info.json" in ommat("check", tmp_path, code=2).stderr


def test_check_survives_changed_bytes(copy, build):
    folder, rng = copy(V3), random.Random(0)
    for path in [folder / name for name in (ROWS, EPISODES, VIDEO, "meta/tasks.parquet")] * 2:
        data = bytearray(original := path.read_bytes())
        for _ in range(4):
            data[rng.randrange(len(data))] = rng.randrange(256)
        path.write_bytes(data)
        done = subprocess.run([build / "ommat", "check", folder, "--json"], capture_output=True)
        assert done.returncode == (0 if json.loads(done.stdout)["ok"] else 1)
        path.write_bytes(original)
