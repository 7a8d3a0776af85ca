"""The rows of `curate` for review. A script stands in for the person, and answers with each task's known labels."""

import argparse
import contextlib
import csv
import hashlib
import json
import os
import random
import shutil
import sqlite3
import statistics
import subprocess
import time
import urllib.request
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from harness import labelled_tasks
from harness.labelled_tasks import Task
from harness.report import note
from harness.setting import BUILD, EMBEDDER, ROOT

ROUNDS, BATCH, PLANTED = 5, 10, 5


def ommat(*arguments: object) -> str:
    return subprocess.check_output([BUILD / "ommat", *map(str, arguments)], text=True, stderr=subprocess.DEVNULL)


def zero_shot_job(task: Task, folder: Path, draw: int) -> tuple[Path, dict[str, str]]:
    """The job and the right answers. Its files' names hide those, and decide which items are drawn at random."""
    names = {
        item: hashlib.sha256(f"{draw} {item}".encode()).hexdigest()[:12] + Path(item).suffix for item in task.truth()
    }
    (folder / "photos").mkdir(parents=True)
    for item, name in names.items():
        shutil.copy2(task.folder / item, folder / "photos" / name)
    ommat("label", folder / "photos", "--model", EMBEDDER, "--choices", ",".join(task.choices), "--out", folder / "job")
    return folder / "job", {names[item]: answer for item, answer in task.truth().items()}


def next_items(job: Path) -> list[str]:
    return list(json.loads(ommat("review", job, "--next", BATCH, "--json")))


def correct(job: Path, answers: dict[str, str]) -> None:
    with (table := job.with_name("checks.csv")).open("w", newline="") as file:
        csv.writer(file).writerows([("id", "answer"), *answers.items()])
    ommat("review", job, "--corrections", table)


def accuracies(job: Path, truth: dict[str, str]) -> list[float]:
    """Before any check, and after each batch."""
    shares = []
    for done in range(ROUNDS + 1):
        if done > 0:
            correct(job, {item: truth[item] for item in next_items(job)})
        rows = pq.read_table(job / "labels.parquet", columns=["id", "answer"]).to_pylist()
        shares.append(statistics.mean(row["answer"] == truth[row["id"]] for row in rows))
    return shares


def planted_found(job: Path, truth: dict[str, str], seed: int) -> int:
    generator = random.Random(seed)
    classes = set(truth.values())
    wrong = {
        item: generator.choice(sorted(classes - {truth[item]})) for item in generator.sample(sorted(truth), PLANTED)
    }
    correct(job, truth | wrong)
    found = len(wrong.keys() & next_items(job))
    ommat("review", job, "--undo")
    return found


def multiply(job: Path, items: int) -> None:
    """Adds copies of a job's items, with noise on their embeddings and no files."""
    generator = np.random.default_rng(0)
    for path in (job / "journal.sqlite", job / "embeddings" / "journal.sqlite"):
        with contextlib.closing(sqlite3.connect(path)) as journal, journal:
            query = "SELECT id, result FROM items JOIN results ON item = id ORDER BY position"
            known = journal.execute(query).fetchall()
            for position in range(len(known), items):
                name, result = known[position % len(known)]
                if path.parent != job:
                    vector = np.frombuffer(result, np.float32)
                    result = (vector + 0.003 * generator.standard_normal(len(vector), np.float32)).tobytes()
                name = f"{position}-{name}"
                columns = "position, state, unit, id, stamp, location, fields"
                journal.execute(f"INSERT INTO items ({columns}) VALUES (?, 1, 0, ?, '', ?, '')", (position, name, name))
                journal.execute("INSERT INTO results (item, item_stamp, result) VALUES (?, '', ?)", (name, result))


def seconds_to_answer_again(job: Path, truth: dict[str, str]) -> tuple[float, float]:
    """The medians from sending one check on the page until it is saved, and until all items are answered again."""
    command: list[str | Path] = [BUILD / "ommat", "review", job, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout is not None
        url, session = server.stdout.readline().strip(), ""

        def ask(route: str, body: object = None) -> Any:
            sent = None if body is None else json.dumps(body).encode()
            address = f"{url}/api/{route}?view=next&session={session}"
            with urllib.request.urlopen(
                urllib.request.Request(address, sent, {"content-type": "application/json"})
            ) as reply:
                return json.load(reply)

        def settle() -> Any:
            while (summary := ask("summary"))["is_learning"]:
                time.sleep(0.05)
            return summary

        try:
            session = settle()["session"]
            times = []
            for item in ask("items")["items"][:9]:
                start = time.perf_counter()
                ask("checks", [[item["position"], truth[item["id"].rpartition("-")[2]]]])
                saved = time.perf_counter() - start
                assert settle()["relearned"] > 0
                times.append((saved, time.perf_counter() - start))
        finally:
            server.kill()
    saves, answers = zip(*times, strict=True)
    return statistics.median(saves), statistics.median(answers)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--draws", type=int, default=3, help="for review: how often each task is run, under new names")
    parser.add_argument("--items", type=int, default=100_000, help="for review: of the job that is timed")


def rows(options: argparse.Namespace, scratch: Path) -> list[list[str]]:
    samples = Path(os.environ.get("OMMAT_SAMPLES", ROOT.parent / "shared" / "samples"))
    garments = labelled_tasks.garments(samples)
    tasks = [
        garments,
        labelled_tasks.shrunken_garments(samples, scratch / "tiny"),
        labelled_tasks.robot_frames(samples, scratch / "robot"),
        labelled_tasks.drawn_shapes(scratch / "shapes"),
        labelled_tasks.drawn_yes_or_no(scratch / "yes-or-no"),
    ]
    table, jobs = [], []
    for task in tasks:
        note(f"checking {task.name}")
        jobs += [zero_shot_job(task, scratch / f"{task.name} {draw}", draw) for draw in range(options.draws)]
        runs = [accuracies(*job) for job in jobs[-options.draws :]]
        ends, lowest = [run[-1] for run in runs], min(min(run[1:]) for run in runs)
        figure = f"{runs[0][0]:.1%}; {min(ends):.1%} to {max(ends):.1%}; {lowest:.1%}"
        name = f"{task.name}: right at first; after {ROUNDS * BATCH} checks; lowest after any batch"
        table.append([name, figure, "96% after" if task is garments else "never lower"])

    folder = samples / "clothing-150"
    small = Task("clothing-150", folder, sorted(path.name for path in folder.iterdir() if path.is_dir()))
    job, truth = zero_shot_job(small, scratch / small.name, 0)
    found = [planted_found(job, truth, seed) for seed in range(5)]
    table.append([f"Of {PLANTED} wrong labels in clothing-150, among the first {BATCH}", str(found), "4"])

    multiply(jobs[0][0], options.items)
    saved, answered = seconds_to_answer_again(*jobs[0])
    timed = f"At {options.items:,} items: a check saved; all answered again"
    return [*table, [timed, f"{saved * 1000:.0f} ms; {answered:.2f} s", "1 s"]]
