"""The rows of `curate` for labels from embeddings: a cascade's accuracy and speed, and the learner's scale."""

import argparse
import contextlib
import os
import random
import shutil
import sqlite3
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from harness import labelled_tasks
from harness.labelled_tasks import Task
from harness.report import kernels_in_use, note
from harness.setting import BUILD, EMBEDDER, ROOT

LEAST_QUESTIONS = 15
TIMED_ITEMS, TIMED_QUESTIONS = 10_000, 300
MIXES: dict[str, Callable[[str, int], bool]] = {
    "three classes of the ten": lambda answer, _: answer in ("longsleeve", "shirt", "t-shirt"),
    "t-shirts alone": lambda answer, _: answer == "t-shirt",
    "pants, and rare others": lambda answer, place: answer == "pants" or place % 25 == 0,
}

# Each takes the samples' folder, and the one to write in.
OTHER_TASKS: dict[str, Callable[[Path, Path], Task]] = {
    "tiny": labelled_tasks.shrunken_garments,
    "robot": labelled_tasks.robot_frames,
    "shapes": lambda _, folder: labelled_tasks.drawn_shapes(folder),
    "yesno": lambda _, folder: labelled_tasks.drawn_yes_or_no(folder),
}


def run(*arguments: object, program: Path = BUILD / "ommat") -> float:
    start = time.perf_counter()
    subprocess.run([program, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def asking(task: Task) -> list[str]:
    return ["--prompt", task.prompt, "--choices", ",".join(task.choices)]


def write_table(table: Path, files: list[Path]) -> Path:
    table.write_text("image\n" + "".join(f"{file}\n" for file in files))
    return table


def shuffled(task: Task) -> list[Path]:
    files = [task.folder / name for name in task.truth()]
    random.Random(5).shuffle(files)
    return files


def score(job: Path, files: list[Path] | None = None) -> tuple[float, float]:
    """The share of right answers and their mean probability, over those files or all."""
    rows = pq.read_table(job / "labels.parquet").to_pylist()
    rows = [row for row in rows if files is None or Path(row["id"]) in files]
    right = statistics.mean(row["answer"] == Path(row["id"]).parent.name for row in rows)
    return right, statistics.mean(row["probability"] for row in rows)


def lend_results(journal: Path, borrower: Path, kind: str) -> None:
    """Starts a journal with another's results. The engine is deterministic, so they are what it would say again."""
    borrower.parent.mkdir(parents=True)
    shutil.copy(journal, borrower)
    with contextlib.closing(sqlite3.connect(borrower)) as database, database:
        database.execute("DELETE FROM settings")
        database.execute("UPDATE notes SET value = ? WHERE name = 'journal.kind'", [kind])


def against_plain(name: str, task: Task, files: list[Path], plain: Path, scratch: Path) -> list[str]:
    table, out = write_table(scratch / f"{name}.csv", files), scratch / name
    lend_results(plain / "journal.sqlite", out / "cascade" / "journal.sqlite", "cascade")
    lend_results(plain / "embeddings" / "journal.sqlite", out / "embeddings" / "journal.sqlite", "embed")
    run("label", table, *asking(task), "--model", EMBEDDER, "--out", out)
    zero_shot, _ = score(out)
    questions = max(len(files) * 15 // 100, LEAST_QUESTIONS)
    run("label", table, *asking(task), "--cascade", "--ask", questions, "--out", out)
    right, probability = score(out)
    figure = f"{right:.0%} right, {probability:.0%} sure; zero-shot {zero_shot:.0%}"
    return [f"--cascade --ask {questions} on {len(files)}: {name}", figure, f"Plain: {score(plain, files)[0]:.0%}"]


def accuracy_rows(options: argparse.Namespace, garments: Task, scratch: Path) -> list[list[str]]:
    kept = options.keep or scratch
    tasks = {"garments": garments}
    for name in options.other_tasks:
        made = OTHER_TASKS[name](garments.folder.parent, scratch / "made" / name)
        if not (folder := kept / "src" / name).exists():
            shutil.copytree(made.folder, folder)
        tasks[name] = replace(made, folder=folder)

    run("label", garments.folder, *asking(garments), "--cascade", "--ask", "15%", "--out", kept / "whole")
    rows = [["--cascade --ask 15% on clothing-512", "{:.1%} right, {:.1%} sure".format(*score(kept / "whole")), "87%"]]
    lend_results(kept / "whole/embeddings/journal.sqlite", scratch / "zero-shot/embeddings/journal.sqlite", "embed")
    run("label", garments.folder, *asking(garments), "--model", EMBEDDER, "--out", scratch / "zero-shot")
    rows.append(["Zero-shot on the same", "{:.1%} right, {:.1%} sure".format(*score(scratch / "zero-shot")), ""])
    for name, task in tasks.items():
        note(f"labelling {task.name}")
        files, plain = shuffled(task), kept / f"judge-{name}"
        table = write_table(kept / f"{name}.csv", files)
        files = files[: options.sample and options.sample * (4 if task is garments else 1)]
        run("label", table, *asking(task), "--limit", len(files), "--out", plain)
        run("embed", table, "--limit", len(files), "--out", plain)
        rows.append(against_plain(task.name, task, files, plain, scratch))
        for mix, takes in MIXES.items() if task is garments else ():
            some = [file for place, file in enumerate(files) if takes(file.parent.name, place)]
            rows.append(against_plain(mix, task, some, plain, scratch))
    return rows


def speed_row(options: argparse.Namespace, garments: Task, scratch: Path) -> list[str]:
    """Each rate is from the difference between two short jobs, which leaves out the model's loading."""
    table = write_table(scratch / "timed.csv", shuffled(garments))

    def each(name: str, items: int, *command: str, program: Path = BUILD / "ommat") -> float:
        flags = [table, "--threads", options.threads, "--out"]
        few, more = (
            run(*command, *flags, scratch / f"{name}{n}", "--limit", n, program=program) for n in (2, 2 + items)
        )
        return (more - few) / items

    embed = each("embed", 6 * options.timed, "embed")
    ask = each("ask", options.timed, "label", *asking(garments))
    plain = each("plain", options.timed, "label", *asking(garments), program=options.plain) if options.plain else ask
    gain = TIMED_ITEMS * plain / (TIMED_ITEMS * embed + TIMED_QUESTIONS * ask)
    figure = f"{gain:.1f}x: {embed:.3f} s to embed, {ask:.2f} s to ask, {plain:.2f} s plain"
    what = f"--cascade on {TIMED_ITEMS:,} items against a plain job, reckoned from samples"
    return [what, figure, "15x" if kernels_in_use() == "amx" else "6x"]


def learner_row(options: argparse.Namespace, garments: Task, scratch: Path) -> list[str]:
    """The whole process, from the listing to the report, on rows that all name one photo and have generated vectors."""
    examples = scratch / "examples"
    for file in shuffled(garments)[:30]:
        (examples / file.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, examples / file.parent.name)
    table, out = write_table(scratch / "many.csv", shuffled(garments)[:1] * options.learned), scratch / "many"
    command = ["label", table, "--examples", examples, "--choices", ",".join(garments.choices), "--out", out]
    run(*command, "--limit", 1)

    generator = np.random.default_rng(0)
    with contextlib.closing(sqlite3.connect(out / "embeddings" / "journal.sqlite")) as journal, journal:
        item, version, result = journal.execute("SELECT item, item_stamp, CAST(result AS BLOB) FROM results").fetchone()
        first = np.frombuffer(result, np.float32)
        vectors = (first + 0.02 * generator.standard_normal(len(first), np.float32) for _ in range(options.learned - 1))
        results = ((f"{item}#{n}", version, (v / np.linalg.norm(v)).tobytes()) for n, v in enumerate(vectors, 2))
        journal.executemany("INSERT INTO results (item, item_stamp, result) VALUES (?, ?, ?)", results)
    cost = subprocess.check_output(list(map(str, [BUILD / "measure_process", BUILD / "ommat", *command])))
    seconds, mebibytes = map(float, cost.splitlines()[-1].split())
    return [
        f"--examples on {options.learned:,} embedded items",
        f"{seconds:.1f} s, {mebibytes:,.0f} MiB",
        "60 s, 2 GiB",
    ]


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--sample", type=int, help="for cascade: items of each task, and four times as many garments")
    parser.add_argument(
        "--other-tasks", nargs="*", choices=OTHER_TASKS, default=list(OTHER_TASKS), help="for cascade: beside garments"
    )
    parser.add_argument("--keep", type=Path, help="for cascade: a folder that keeps the slow answers for another run")
    parser.add_argument("--timed", type=int, default=32, help="for cascade: the photos that the model is timed on")
    parser.add_argument("--plain", type=Path, help="for cascade: another release's program, to time the plain job")
    parser.add_argument("--learned", type=int, default=1_000_000, help="for cascade: the items that the learner gets")


def rows(options: argparse.Namespace, scratch: Path) -> list[list[str]]:
    garments = labelled_tasks.garments(Path(os.environ.get("OMMAT_SAMPLES", ROOT.parent / "shared" / "samples")))
    timed = [row(options, garments, scratch) for row in (speed_row, learner_row)]
    return accuracy_rows(options, garments, scratch) + timed
