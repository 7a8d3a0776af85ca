"""Reads datasets through dataset_tool, and edits their files."""

import json
import subprocess
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from robot_datasets import read_index, state_of, task_of

NUMBERS = (np.bool_, np.uint8, np.int64, np.float32)
STRINGS = (bytes.decode, bytes, json.loads)
EPISODES = "meta/episodes/chunk-000/file-000.parquet"
ROWS = "data/chunk-000/file-000.parquet"


@dataclass
class Reading:
    about: dict
    items: list
    error: str


def _value(field):
    if "numbers" in field:
        return np.frombuffer(bytes.fromhex(field["numbers"]), NUMBERS[field["dtype"]]).reshape(field["shape"])
    strings = [STRINGS[field["dtype"] - len(NUMBERS)](bytes.fromhex(text)) for text in field["strings"]]
    return strings if field["shape"] else strings[0]


@pytest.fixture(scope="session", name="read")
def read_fixture(build):
    """Gives what was read until the end, or with `fails` until the error."""

    def read(source, fails=False, **options):
        done = subprocess.run([build / "dataset_tool", source, json.dumps(options)], capture_output=True, text=True)
        assert done.returncode == (2 if fails else 0), done.stderr
        about, *lines = [json.loads(line) for line in done.stdout.splitlines()] or [{}]
        return Reading(about, [{key: _value(field) for key, field in line.items()} for line in lines], done.stderr)

    return read


def assert_true_to_index(items, spec):
    """Each item holds what the generator wrote for its index."""
    for item in items:
        index = int(item["index"])
        assert item["observation.state"].tolist() == state_of(index)
        assert item["task"] == task_of(index)
        assert spec.start(int(item["episode_index"])) + item["frame_index"] == index
        assert [read_index(item[camera.key]) for camera in spec.cameras] == [
            (index, number) for number in range(len(spec.cameras))
        ]


def assert_whole(items, spec):
    assert [item["index"] for item in items] == list(range(sum(spec.lengths)))
    assert_true_to_index(items, spec)


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def edit_table(path, change, **options):
    pq.write_table(change(pq.read_table(path)), path, **options)


def edit_cells(path, column, cells):
    """`cells` maps rows to their new values."""

    def change(table):
        values = [cells.get(row, value) for row, value in enumerate(table[column].to_pylist())]
        return table.set_column(table.schema.get_field_index(column), column, pa.array(values))

    edit_table(path, change)


def edit_lines(path, change):
    lines = change([json.loads(line) for line in path.read_text().splitlines()])
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
