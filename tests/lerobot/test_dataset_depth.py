"""Depth has one unit in frames and statistics, and `check` passes just what can be read."""

import io
import json
import shutil
import subprocess

import numpy as np
import pytest
from dataset_reading import ROWS, edit_cells, edit_json, read_fixture  # noqa: F401
from lerobot_cases import DEPTH, RECORDING
from PIL import Image
from robot_datasets import Camera, Spec, write_dataset
from videos import write_video

MILLIMETRES = np.arange(500, 500 + 8 * 12 * 10, 10, dtype=np.uint16).reshape(8, 12)
METRES = (MILLIMETRES / 1000).astype(np.float32)


def describe(root, key, **details):
    features = json.loads((root / "meta/info.json").read_text())["features"]
    features[key]["info"] = features[key].get("info", {}) | details
    edit_json(root / "meta/info.json", features=features)


def set_statistics(root, key, values):
    summary = {name: [[[float(getattr(values, name)())]]] for name in ("min", "max", "mean", "std")}
    edit_json(root / "meta/stats.json", **{key: summary | {"count": [3]}})


def cell(values, kind="PNG"):
    file = io.BytesIO()
    Image.fromarray(values).save(file, kind)
    return {"bytes": file.getvalue(), "path": None}


def depth_pictures(root, values, kind, **details):
    write_dataset(root, Spec([3], cameras=[Camera("depth", (12, 8), "png")]))
    edit_cells(root / ROWS, "depth", {row: cell(values, kind) for row in range(3)})
    describe(root, "depth", **details)
    set_statistics(root, "depth", values)
    return root


def assert_in_millimetres(statistics):
    for name in ("min", "max", "mean", "std"):
        assert np.array(statistics[name]) == pytest.approx(np.full((1, 1, 1), getattr(MILLIMETRES, name)()))
    assert statistics["count"] == [3]


@pytest.fixture
def findings(build):
    def check(root):
        done = subprocess.run([build / "ommat", "check", root, "--json"], capture_output=True, text=True)
        report = json.loads(done.stdout)
        assert done.returncode == bool(report["errors"])
        return [
            " ".join(text for group in report[kind] for text in group["messages"]) for kind in ("errors", "oddities")
        ]

    return check


@pytest.mark.parametrize(
    ("values", "kind", "details", "oddity"),
    [
        (MILLIMETRES, "PNG", {}, "is_depth_map is not set"),
        (MILLIMETRES, "PNG", {"is_depth_map": True}, "no depth_unit"),
        (MILLIMETRES, "TIFF", {"is_depth_map": True, "depth_unit": "mm"}, ""),
        (METRES, "TIFF", {"is_depth_map": True, "depth_unit": "m"}, ""),
    ],
)
def test_depth_pictures_are_millimetres(read, findings, tmp_path, values, kind, details, oddity):
    root = depth_pictures(tmp_path, values, kind, **details)
    reading = read(root)
    assert [item["depth"].dtype for item in reading.items] == [np.float32] * 3
    assert reading.items[2]["depth"] == pytest.approx(MILLIMETRES[None])
    assert read(root, resize=[4, 4]).items[0]["depth"] == pytest.approx(MILLIMETRES[None, 1::2, 1::3])
    assert_in_millimetres(reading.about["stats"]["depth"])
    errors, oddities = findings(root)
    assert not errors and oddity in oddities and bool(oddity) == bool(oddities)


def test_an_export_keeps_the_unit_of_depth_pictures(read, ommat, tmp_path):
    root = depth_pictures(tmp_path / "source", METRES, "TIFF", is_depth_map=True, depth_unit="m")
    ommat("export", root, "--to", tmp_path / "copy", "--format", "lerobot")
    reading = read(tmp_path / "copy")
    assert reading.items[0]["depth"] == pytest.approx(MILLIMETRES[None])
    assert_in_millimetres(reading.about["stats"]["depth"])


@pytest.mark.parametrize("cameras", [[DEPTH], []])
@pytest.mark.parametrize(("values", "unit"), [(METRES, "m"), (MILLIMETRES, "mm"), (METRES, None), (MILLIMETRES, None)])
def test_the_statistics_of_depth_video_are_millimetres(read, tmp_path, values, unit, cameras):
    root = shutil.copytree(RECORDING / "dataset", tmp_path / "dataset")
    describe(root, DEPTH, depth_unit=unit)
    set_statistics(root, DEPTH, values)
    assert_in_millimetres(read(root, cameras=cameras, episodes="0").about["stats"][DEPTH])


def flagged_colour_pictures(root):
    depth_pictures(root, np.zeros((8, 12, 3), np.uint8), "PNG", is_depth_map=True)


def flagged_colour_video(root):
    describe(write_dataset(root, Spec([3], cameras=[Camera("depth")])), "depth", is_depth_map=True)


def a_colour_picture_among_depth(root):
    edit_cells(depth_pictures(root, MILLIMETRES, "PNG") / ROWS, "depth", {1: cell(np.zeros((8, 12, 3), np.uint8))})


def an_unknown_unit(root):
    depth_pictures(root, MILLIMETRES, "PNG", is_depth_map=True, depth_unit="cm")


def a_transport_stream(root):
    write_dataset(root, Spec([3], cameras=[Camera("top")]))
    write_video(root / "a.ts", 3, fps=30).replace(root / "videos/top/chunk-000/file-000.mp4")


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (flagged_colour_pictures, "has colours or only 8 bits"),
        (flagged_colour_video, "has 8 bits a sample"),
        (a_colour_picture_among_depth, "row 1: only one of it and the episode's first picture is depth"),
        (an_unknown_unit, "depth_unit 'cm'"),
        (a_transport_stream, "convert the video to MP4"),
    ],
)
def test_check_refuses_what_reading_refuses(read, findings, tmp_path, write, words):
    write(tmp_path)
    assert words in read(tmp_path, fails=True).error
    assert words in findings(tmp_path)[0]


def test_a_training_loader_gets_a_pictures_own_numbers(read, tmp_path):
    """A viewer would stretch this one, and LeRobot does not."""
    pixels = np.random.default_rng(0).integers(0, 256, (8, 12, 3), np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", dpi=(100, 200))
    root = write_dataset(tmp_path, Spec([1], cameras=[Camera("top", (12, 8), "png")]))
    edit_cells(root / ROWS, "top", {0: {"bytes": file.getvalue(), "path": None}})
    assert np.array_equal(read(root).items[0]["top"], pixels.transpose(2, 0, 1))
