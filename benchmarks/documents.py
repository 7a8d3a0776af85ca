"""Reading documents: decoding with drafts and without, and whole pages beside transformers and llama-server."""

import argparse
import base64
import contextlib
import io
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pypdfium2
from engine import run_module
from harness.client import Server, picture_part, serving
from harness.llama import llama_server
from harness.report import note, print_machine, print_table
from harness.setting import BUILD, PEERS, ROOT, model_folder
from PIL import Image, ImageDraw, ImageFont
from release import DEFAULT_MODEL

SAMPLES = Path(os.environ.get("OMMAT_SAMPLES", ROOT.parent / "shared" / "samples")) / "pdf"
PAGES = ["multicolumn.pdf/1", "pdflatex-image.pdf/1", "google-doc-document.pdf/1", "multicolumn.pdf/3"]
PARTS = ["pages", "passes", "receipts", "misses", "transformers", "llama"]
DOCUMENT_MODEL = "ibm-granite/granite-docling-258M"
CONVERT = "Convert this page to docling."
PAGE_TOKENS = 3000
PAGE_SIDE = 2048
PASS_CONTEXT = 1500
PASS_ROWS = [1, 2, 3, 4, 5, 6, 8, 10, 16]
RECEIPTS = 3
STORY_TOKENS = 128
SUBJECTS = ["a fox", "a lighthouse", "a clock", "two rivers", "a baker", "the moon", "a train", "an old map"]

TEXT = {"type": "string", "maxLength": 40}
RECEIPT_FIELDS = {
    "store_name": TEXT,
    "date": TEXT,
    "subtotal": {"type": "number"},
    "tax": {"type": "number"},
    "total": {"type": "number"},
    "payment_method": {"enum": ["cash", "card"]},
}
RECEIPT_SCHEMA = {
    "type": "object",
    "properties": RECEIPT_FIELDS,
    "required": list(RECEIPT_FIELDS),
    "additionalProperties": False,
}

Contenders = tuple[Server, Server]


@dataclass
class Decoded:
    """The answers to one question or to several at once."""

    texts: list[str]
    tokens: int
    drafted: int
    accepted: int
    decoding: float
    whole: float


def ask(server: Server, *questions: tuple[Any, ...], **settings: Any) -> Decoded:
    start = time.perf_counter()
    with ThreadPoolExecutor(len(questions)) as pool:
        replies = list(pool.map(lambda parts: server.ask(*parts, **settings)[0], questions))
    timings = [reply["ommat_timings"] for reply in replies]
    return Decoded(
        [reply["choices"][0]["message"]["content"] for reply in replies],
        sum(reply["usage"]["completion_tokens"] for reply in replies),
        sum(one.get("drafted_tokens", 0) for one in timings),
        sum(one.get("accepted_tokens", 0) for one in timings),
        max(one["decode_ms"] for one in timings) / 1000,
        time.perf_counter() - start,
    )


@contextlib.contextmanager
def contenders(model: str, threads: int, other: Path | None = None) -> Iterator[Contenders]:
    """This build with drafts, and either `other` or this build without."""
    flags = ["serve", "--model", str(model_folder(model)), "--threads", str(threads)]
    plain = [str(other), *flags] if other else [str(BUILD / "ommat"), *flags, "--no-drafts"]
    with (
        serving([str(BUILD / "ommat"), *flags], PEERS / "ommat-server.log") as ours,
        serving(plain, PEERS / "ommat-plain-server.log") as theirs,
    ):
        yield ours, theirs


def take_turns(servers: Contenders, rounds: int, *questions: tuple[Any, ...], **settings: Any) -> list[Decoded]:
    """Each side's first answer, which no cache helped, with the median of its times for decoding."""
    sides = list(
        zip(*([ask(server, *questions, **settings) for server in servers] for _ in range(rounds)), strict=True)
    )
    for runs in sides:
        runs[0].decoding = statistics.median(run.decoding for run in runs)
    return [runs[0] for runs in sides]


def print_decoding(peer: str, results: dict[str, list[Decoded]], with_total: bool = True) -> None:
    def row(name: str, pairs: list[list[Decoded]]) -> list[str]:
        ours, theirs = zip(*pairs, strict=True)
        rates = [
            sum(one.tokens - len(one.texts) for one in side) / sum(one.decoding for one in side)
            for side in (ours, theirs)
        ]
        return [
            name,
            str(sum(one.tokens for one in ours)),
            f"{sum(one.accepted for one in ours)} of {sum(one.drafted for one in ours)}",
            *(f"{rate:.0f}" for rate in rates),
            f"{rates[0] / rates[1]:.2f}x",
            "yes" if all(a.texts == b.texts for a, b in pairs) else "NO",
        ]

    rows = [row(name, [pair]) for name, pair in results.items()]
    rows += [row("All", list(results.values()))] if with_total else []
    print_table(["", "Tokens", "Drafts accepted", "Tokens/s", peer, "Ratio", "Same text"], *rows)


def single_page(name: str) -> pypdfium2.PdfDocument:
    file, number = name.rsplit("/", 1)
    document = pypdfium2.PdfDocument.new()
    document.import_pages(pypdfium2.PdfDocument(SAMPLES / file), [int(number) - 1])
    return document


def page_part(name: str) -> dict[str, Any]:
    single_page(name).save(file := io.BytesIO())
    data = "data:application/pdf;base64," + base64.b64encode(file.getvalue()).decode()
    return {"type": "file", "file": {"filename": "page.pdf", "file_data": data}}


def page_picture(name: str) -> bytes:
    page = single_page(name)[0]
    page.render(scale=PAGE_SIDE / max(page.get_size())).to_pil().convert("RGB").save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def receipt(seed: int) -> bytes:
    rng = random.Random(seed)
    prices = {item: rng.randrange(99, 999) for item in rng.sample(["Milk", "Bread", "Eggs", "Coffee", "Rice"], 3)}
    subtotal = sum(prices.values())
    prices |= {"Subtotal": subtotal, "Tax": subtotal // 10, "Total": subtotal + subtotal // 10}
    lines = [rng.choice(["Corner Market", "Green Grocer", "Harbour Foods"]), f"2024-03-{rng.randrange(10, 29)}"]
    lines += [f"{name}   {cents / 100:.2f}" for name, cents in prices.items()]
    lines += [f"Paid by {rng.choice(['cash', 'card'])}"]
    image = Image.new("RGB", (512, 512), "white")
    ImageDraw.Draw(image).multiline_text((60, 30), "\n".join(lines), "black", ImageFont.load_default(34), spacing=16)
    image.save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


def measure_pages(options: argparse.Namespace) -> dict[str, list[Decoded]]:
    results = {}
    with contenders(DOCUMENT_MODEL, options.threads) as servers:
        for name in options.pages:
            note(name)
            question = (page_part(name), CONVERT)
            results[name] = take_turns(servers, options.rounds, question, max_tokens=PAGE_TOKENS)
    print_decoding("--no-drafts", results)
    return results


def measure_passes(options: argparse.Namespace) -> None:
    command = [BUILD / "pass_times", model_folder(DOCUMENT_MODEL), options.threads, PASS_CONTEXT, *PASS_ROWS]
    times = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout
    print_table(["Tokens in a pass", *map(str, PASS_ROWS)], ["Milliseconds", *times.split()])


def measure_receipts(options: argparse.Namespace) -> None:
    schema = {"type": "json_schema", "json_schema": {"name": "receipt", "schema": RECEIPT_SCHEMA}}
    results = {}
    with contenders(DEFAULT_MODEL, options.threads, options.other) as servers:
        for seed in range(RECEIPTS):
            question = (picture_part(receipt(seed), "low"), "Give this receipt's fields as JSON.")
            pair = take_turns(servers, options.rounds, question, response_format=schema, max_tokens=200)
            note(pair[0].texts[0])
            results[f"Receipt {seed + 1}"] = pair
    print_decoding("The other build" if options.other else "--no-drafts", results)


def measure_misses(options: argparse.Namespace) -> None:
    """Sampled stories copy little, so most drafts miss."""
    stories = [(f"Tell a long story about {subject}.",) for subject in SUBJECTS]
    settings = {"temperature": 1, "seed": 1, "max_tokens": STORY_TOKENS, "ignore_eos": True}
    with contenders(DEFAULT_MODEL, options.threads) as servers:
        results = {
            name: take_turns(servers, options.rounds, *some, **settings)
            for name, some in {"One story": stories[:1], "Eight at once": stories}.items()
        }
    print_decoding("--no-drafts", results, with_total=False)


def through_transformers(name: str, number_type: str, threads: int) -> tuple[int, float]:
    with tempfile.NamedTemporaryFile(suffix=".png") as file:
        Path(file.name).write_bytes(page_picture(name))
        run = run_module("reference", threads, file.name, CONVERT, PAGE_TOKENS, threads, number_type, DOCUMENT_MODEL)
    return run["answer_tokens"], run["first_token"] + (run["answer_tokens"] - 1) / run["decoding"]


def through_llama(name: str, options: argparse.Namespace) -> tuple[int, float]:
    flags = ["-np", "1", "-c", "8192", "-fa", "on"]
    with llama_server(options.threads, *flags, model=DOCUMENT_MODEL) as server:
        server.ask("Hi", max_tokens=4)
        reply, seconds = server.ask(picture_part(page_picture(name)), CONVERT, max_tokens=PAGE_TOKENS)
    note(f"llama-server: {reply['timings']}")
    return reply["usage"]["completion_tokens"], seconds


def measure_whole_pages(options: argparse.Namespace, ours: dict[str, list[Decoded]]) -> None:
    """From a page to its answer's end, with the model loaded. Only ommat has to draw the page too."""
    pages = options.pages[: options.peer_pages]
    results = {"ommat": [(ours[name][0].tokens, ours[name][0].whole) for name in pages]} if ours else {}
    for number_type in options.torch if "transformers" in options.parts else ():
        results[f"transformers, {number_type}"] = [
            through_transformers(name, number_type, options.threads) for name in pages
        ]
    if "llama" in options.parts:
        results["llama-server, Q8_0"] = [through_llama(name, options) for name in pages]

    rates = {name: 60 * len(runs) / sum(seconds for _, seconds in runs) for name, runs in results.items()}
    rows = [
        [
            name,
            str(sum(tokens for tokens, _ in results[name])),
            f"{rate:.2f}",
            f"{rates['ommat'] / rate:.2f}x" if ours else "",
        ]
        for name, rate in rates.items()
    ]
    print_table([", ".join(pages), "Tokens", "Pages a minute", "ommat's rate"], *rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--pages", nargs="+", default=PAGES, help="each as FILE/NUMBER, a sample's name or a full path")
    parser.add_argument("--peer-pages", type=int, default=len(PAGES), help="how many of those the peers read")
    parser.add_argument("--other", type=Path, help="another release's build/ommat, as the receipts' peer")
    parser.add_argument("--torch", nargs="+", choices=["float32", "bfloat16"], default=["float32", "bfloat16"])
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    print_machine()
    print(f"{options.threads} threads, medians of {options.rounds} rounds")
    ours = measure_pages(options) if "pages" in options.parts else {}
    for part, measure in {"passes": measure_passes, "receipts": measure_receipts, "misses": measure_misses}.items():
        if part in options.parts:
            measure(options)
    if ours or {"transformers", "llama"} & set(options.parts):
        measure_whole_pages(options, ours)


if __name__ == "__main__":
    main()
