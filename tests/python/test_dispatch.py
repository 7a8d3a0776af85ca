"""How a cluster's driver cuts a job into tasks, with the workers played here."""

import contextlib
import os
import sqlite3

import ommat as package
import pyarrow.parquet as pq
import pytest
from ommat.labelling import JobSpec
from robot_datasets import Spec, write_dataset
from s3_server import s3_server  # noqa: F401
from scripted_models import write_scripted_model
from upstreams import png


def positions_of(task):
    with contextlib.closing(sqlite3.connect(":memory:")) as journal:
        journal.deserialize(task[1])
        return [position for (position,) in journal.execute("SELECT position FROM items ORDER BY 1")]


def dispatch(spec, workers, is_run=lambda _: True, journal=None):
    """The positions in each task."""
    with contextlib.closing(spec.open()) as driver, contextlib.closing(spec.open()) as worker:
        driver.start_dispatch(os.fsencode(journal or spec.out))
        worker.start_worker()
        tasks = list(iter(lambda: driver.next_task(workers), None))
        for number, task in enumerate(tasks):
            if is_run(number):
                driver.settle_task(task[0], worker.run_task(*task))
        driver.finish_dispatch(driver.pending() > 0)
    return [positions_of(task) for task in tasks]


def assert_shrinking(tasks, workers):
    left = sum(map(len, tasks))
    for task in tasks:
        assert len(task) == max(1, left // (2 * workers))
        left -= len(task)


def test_tasks_shrink_to_one_item_though_the_last_runs_of_files_are_the_longest(tiny_model, tmp_path):
    (tmp_path / "source").mkdir()
    (tmp_path / "source" / "a.png").write_bytes(png(1))
    table = tmp_path / "source" / "rows.csv"
    table.write_text("image,n\n" + "".join(f"a.png,{n}\n" for n in range(200)))
    options = {"max_tokens": 1, "detail": "low", "threads": 1}
    spec = JobSpec.of(table, "{n}?", tmp_path / "out", tiny_model("vision"), options)

    first = dispatch(spec, 3, is_run=lambda number: number % 2 == 0)
    assert [position for task in first for position in task] == list(range(200))
    assert_shrinking(first, 3)

    second = dispatch(spec, 2)
    assert [position for task in second for position in task] == [position for task in first[1::2] for position in task]
    assert_shrinking(second, 2)


def test_a_long_episode_is_shared_and_gives_the_same_answers(tiny_model, tmp_path):
    dataset = write_dataset(tmp_path / "dataset", Spec(lengths=(5, 150)))
    options = {"max_tokens": 2, "temperature": 1, "seed": 7, "detail": "low", "threads": 1}
    tasks = dispatch(JobSpec.of(dataset, "What?", tmp_path / "spread", tiny_model("vision"), options), 2)
    assert [len(task) for task in tasks] == [5 + 64, 64, 22]

    package.label(dataset, prompt="What?", out=tmp_path / "alone", model=tiny_model("vision"), **options)
    alone, spread = (pq.read_table(tmp_path / name / "labels.parquet") for name in ("alone", "spread"))
    assert spread.equals(alone)


@pytest.mark.extras
def test_markdown_files_reach_a_remote_folder(s3_server, tmp_path, monkeypatch):  # noqa: F811
    for name, value in s3_server.variables.items():
        monkeypatch.setenv(name, value)
    (tmp_path / "source/2024").mkdir(parents=True)
    (tmp_path / "source/2024/a.png").write_bytes(png(1))
    out, options = s3_server.new_folder(), {"markdown": True, "detail": "low", "threads": 1}
    spec = JobSpec.of(tmp_path / "source", (), out, write_scripted_model(tmp_path / "model"), options)
    assert dispatch(spec, 2, journal=tmp_path / "journal") == [[0]]
    assert s3_server.get(f"{out}/markdown/2024/a.md") == b"# Hi\n\nyou\n"
