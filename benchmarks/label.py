"""ommat label beside the bare engine and llama-server, and a million items through a mock upstream."""

import argparse
import contextlib
import io
import os
import sqlite3
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness.client import picture_part
from harness.llama import llama_server
from harness.quick_upstream import QuickUpstream, quick_upstream
from harness.report import note, print_machine, print_table
from harness.setting import BUILD, MODEL, model_folder, new_photo, peak_memory
from PIL import Image

PROMPT = "Describe this picture in detail."
ANSWER_TOKENS = 16
TILE_TOKENS = 64
CLIENTS = 8
UPSTREAM_WINDOW = 24
FILES_IN_A_FOLDER = 1000


def write_photos(folder: Path, count: int, size: tuple[int, int]) -> list[Path]:
    folder.mkdir()
    photos = [folder / f"{number:04}.jpg" for number in range(count)]
    for number, photo in enumerate(photos):
        Image.open(io.BytesIO(new_photo(number))).resize(size).save(photo, quality=90)
    return photos


def label_command(source: Path, out: Path, *flags: str) -> list[str | Path]:
    return [BUILD / "ommat", "label", source, "--prompt", PROMPT, "--out", out, *flags]


def measured(command: list[str | Path]) -> tuple[float, float]:
    """A whole process's seconds and peak MiB."""
    output = subprocess.run([BUILD / "measure_process", *command], check=True, stdout=subprocess.PIPE).stdout
    seconds, mebibytes = map(float, output.splitlines()[-1].split())
    return seconds, mebibytes


def engine_flags(threads: int) -> list[str]:
    return ["--model", MODEL, "--threads", str(threads), "--max-tokens", str(ANSWER_TOKENS)]


def job_seconds(source: Path, threads: int) -> float:
    """From the start of the process to its exit: the model's loading, the journal, the table and the report."""
    with tempfile.TemporaryDirectory() as out:
        return measured(label_command(source, Path(out), *engine_flags(threads)))[0]


def against_engine(scratch: Path, count: int, rounds: int, threads: int) -> None:
    photos = write_photos(scratch / "one-tile", count, (400, 534))
    bare: list[str | Path] = [BUILD / "engine_rate", MODEL, str(threads), str(ANSWER_TOKENS), PROMPT, *photos]
    runs = []
    for number in range(rounds):
        runs.append((float(subprocess.check_output(bare)), job_seconds(photos[0].parent, threads)))
        note(f"round {number + 1} of {rounds}: the engine {runs[-1][0]:.1f} s, the job {runs[-1][1]:.1f} s")
    engine, job = (statistics.median(seconds) for seconds in zip(*runs, strict=True))
    print_table(
        [f"{count} photos of 1 tile", "Seconds a photo", "Rate"],
        ["The bare engine", f"{engine / count:.2f}", ""],
        ["ommat label", f"{job / count:.2f}", f"{engine / job:.1%}"],
    )


def llama_seconds(photos: list[Path], tiles: int, threads: int, flash_attention: str) -> float:
    flags = ["-np", str(CLIENTS), "-c", str(CLIENTS * 1024), "-fa", flash_attention]
    with llama_server(threads, *flags) as server, ThreadPoolExecutor(CLIENTS) as clients:
        server.ask("Hi", max_tokens=4)
        start = time.perf_counter()
        parts = [picture_part(photo.read_bytes()) for photo in photos]
        for reply, _ in clients.map(lambda part: server.ask(part, PROMPT, max_tokens=ANSWER_TOKENS), parts):
            if reply["usage"]["prompt_tokens"] // TILE_TOKENS != tiles:
                raise RuntimeError(f"llama-server did not read {tiles} tiles: {reply['usage']}")
        return time.perf_counter() - start


def against_llama(scratch: Path, count: int, threads: int, flash_attention: list[str]) -> None:
    """llama-server scales every picture to 2,048 and adds an overview, so five tiles are the fewest it cuts."""
    tiles = 5
    photos = write_photos(scratch / "five-tiles", count, (512, 2048))
    ours = job_seconds(photos[0].parent, threads)
    rows = [["ommat label", f"{ours / count:.2f}", ""]]
    for setting in flash_attention:
        note(f"llama-server, flash attention {setting}")
        peer = llama_seconds(photos, tiles, threads, setting)
        rows.append([f"llama-server Q8_0, flash attention {setting}", f"{peer / count:.2f}", f"{peer / ours:.2f}x"])
    print_table([f"{count} photos of {tiles} tiles", "Seconds a photo", "ommat's rate"], *rows)


def write_many(folder: Path, count: int) -> Path:
    """The files of a folder are links to one small picture, which spares the disk."""
    for first in range(0, count, FILES_IN_A_FOLDER):
        original = folder / f"{first:08}" / "0.png"
        original.parent.mkdir(parents=True)
        Image.new("RGB", (32, 32), (first % 251, 0, 0)).save(original)
        for number in range(1, min(FILES_IN_A_FOLDER, count - first)):
            os.link(original, f"{original.parent}/{number}.png")
    return folder


def killed_and_resumed(scratch: Path, count: int, upstream: QuickUpstream) -> list[str]:
    note(f"{count:,} items")
    out = scratch / f"out-{count}"
    command = label_command(write_many(scratch / f"many-{count}", count), out, "--upstream", upstream.url)
    upstream.answers, upstream.first_answer_at, start = 0, None, time.perf_counter()
    with subprocess.Popen(command) as process:
        while upstream.answers < count // 2:
            if process.poll() is not None:
                raise RuntimeError("the job ended before it could be killed")
            time.sleep(0.02)
        first_peak = peak_memory(process.pid)
        process.kill()
    first_seconds = time.perf_counter() - start
    first_wait = (upstream.first_answer_at or start) - start

    time.sleep(0.2)  # for the requests that were on their way
    upstream.first_answer_at, start = None, time.perf_counter()
    seconds, peak = measured(command)
    resume_wait = (upstream.first_answer_at or start) - start
    with contextlib.closing(sqlite3.connect(out / "journal.sqlite")) as journal:
        [(answered,)] = journal.execute("SELECT count(*) FROM results WHERE error IS NULL")
    if answered != count or upstream.answers > count + UPSTREAM_WINDOW:
        raise RuntimeError(f"{count} items gave {answered} results from {upstream.answers} requests")
    return [
        f"{count:,}",
        f"{count / (first_seconds + seconds):,.0f}",
        f"{first_wait:.1f} s; {resume_wait:.1f} s",
        f"{first_peak:.0f} MiB; {peak:.0f} MiB",
        str(upstream.answers - count),
    ]


def at_scale(scratch: Path, count: int) -> None:
    with quick_upstream() as upstream:
        rows = [killed_and_resumed(scratch, items, upstream) for items in (count // 10, count)]
    heads = ["To the first request: new; resumed", "Peak memory: to the kill; to the end", "Asked twice"]
    print_table(["Items, killed halfway", "Items a second", *heads], *rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--photos", type=int, default=32, help="beside the bare engine; 0 leaves that out")
    parser.add_argument("--rounds", type=int, default=3, help="beside the bare engine")
    parser.add_argument("--peer-photos", type=int, default=CLIENTS, help="beside llama-server; 0 leaves that out")
    parser.add_argument("--flash-attention", nargs="+", choices=["on", "off"], default=["on", "off"])
    parser.add_argument("--items", type=int, default=1_000_000, help="for the mock upstream; 0 leaves that out")
    options = parser.parse_args()
    if options.photos or options.peer_photos:
        model_folder()

    print_machine()
    print(f"{MODEL}, {options.threads} threads, answers of up to {ANSWER_TOKENS} tokens")
    with tempfile.TemporaryDirectory() as folder:
        if options.photos:
            against_engine(Path(folder), options.photos, options.rounds, options.threads)
        if options.peer_photos:
            against_llama(Path(folder), options.peer_photos, options.threads, options.flash_attention)
        if options.items:
            at_scale(Path(folder), options.items)


if __name__ == "__main__":
    main()
