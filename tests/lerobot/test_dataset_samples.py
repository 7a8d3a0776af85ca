"""Public datasets with their oddities, against pyarrow and PyAV."""

import io
import json

import av
import numpy as np
import pyarrow.parquet as pq
import pytest
from dataset_reading import read_fixture  # noqa: F401
from lerobot_cases import SAMPLES, TINY
from PIL import Image


def first_pictures(folder, camera, rows, wanted):
    if camera in rows[0]:
        return [np.asarray(Image.open(io.BytesIO(rows[row].pop(camera)))) for row in wanted]
    with av.open(min(folder.rglob("*.mp4"))) as video:
        return [frame.to_ndarray(format="rgb24") for row, frame in enumerate(video.decode(video=0)) if row in wanted]


@pytest.mark.parametrize("name", SAMPLES)
def test_items_hold_what_the_files_do(name, samples, read):
    folder, (camera, _, _) = samples / name, SAMPLES[name]
    rows = [row for row in pq.read_table(min(folder.glob("data/*/*"))).to_pylist() if row["episode_index"] == 0]
    items = read(folder, cameras=[camera], episodes="0", every=260).items
    wanted = [int(item["frame_index"]) for item in items]
    assert wanted == sorted({*range(0, len(rows), 260), len(rows) - 1})

    for row, item, picture in zip(wanted, items, first_pictures(folder, camera, rows, wanted), strict=True):
        assert np.abs(item[camera].transpose(1, 2, 0).astype(int) - picture).max() <= 2
        assert item["index"].dtype == item["task_index"].dtype == np.int64
        for key, value in rows[row].items():
            if isinstance(value, bytes):
                assert item[key] == value
            else:
                assert np.array_equal(item[key].ravel(), np.ravel(value).astype(item[key].dtype)), key


@pytest.mark.parametrize("name", SAMPLES)
def test_only_absent_cameras_are_errors(name, samples, read, ommat):
    folder, (camera, absent, frames) = samples / name, SAMPLES[name]
    report = json.loads(ommat("check", folder, "--json", "--quick", code=1 if absent else 0).stdout)
    assert report["frames"] == frames
    assert {(group["kind"], group["camera"]) for group in report["errors"]} == {("missing_file", key) for key in absent}
    if absent:
        error = read(folder, fails=True).error
        assert all(f"'{key}'" in error for key in absent)
        assert f"choose among {camera} with --camera" in error


def test_statistics_come_from_the_episode_table_where_there_is_no_file_of_them(samples, read):
    folder = samples / "lerobot-tiny-thirdparty/lerobotv3"
    episodes = pq.read_table(next(folder.glob("meta/episodes/*/*")))
    stats = read(folder, frames=[]).about["stats"][TINY]
    assert stats["count"] == [6]
    assert stats["mean"] == np.mean(episodes[f"stats/{TINY}/mean"].to_pylist(), axis=0).tolist()
