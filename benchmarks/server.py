"""ommat serve beside llama-server (Q8_0): many streams, pauses, a picture seen before, a full bulk lane, a soak."""

import argparse
import contextlib
import itertools
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from harness.client import Server, picture_part, serving
from harness.llama import llama_server
from harness.report import note, print_machine, print_table
from harness.setting import BUILD, MODEL, PEERS, model_folder, new_photo
from soak import print_report, soak

STREAMS = 8
BULK_REQUESTS = 48
# Log-probabilities make every token an event, even one without text.
STREAM = {"stream": True, "ignore_eos": True, "max_tokens": 1800, "logprobs": True}
fresh = itertools.count(100)


def question() -> str:
    """No two begin alike, so no prefix cache helps."""
    return f"{next(fresh)} is a number. Tell a story about it."


def total_rate(server: Server) -> float:
    start = time.perf_counter()
    with ThreadPoolExecutor(STREAMS) as pool:
        asked = [pool.submit(server.ask, question(), max_tokens=128, ignore_eos=True) for _ in range(STREAMS)]
        tokens: int = sum(future.result()[0]["usage"]["completion_tokens"] for future in asked)
    return tokens / (time.perf_counter() - start)


def picture_then_again(server: Server) -> tuple[float, float]:
    """The seconds to the first token for a new 13-tile photo, and for the same behind other text."""
    photo = picture_part(new_photo(next(fresh)))
    return server.ask(question(), photo, max_tokens=1)[1], server.ask(question(), photo, max_tokens=1)[1]


def longest_pause(server: Server, detail: str = "high") -> tuple[float, float]:
    """A running stream's longest wait for a token while a new photo is read, and the seconds of that encoding."""
    with ThreadPoolExecutor(1) as pool, server.post((question(),), STREAM) as stream:
        events = (time.perf_counter() for line in stream if line.startswith(b"data:"))
        times = list(itertools.islice(events, 10))
        other = pool.submit(server.ask, picture_part(new_photo(next(fresh)), detail), "What is this?", max_tokens=1)
        while not other.done():
            times.append(next(events))
    completion, seconds = other.result()
    encoding = completion.get("ommat_timings", {}).get("encode_ms", seconds * 1000) / 1000
    return max(after - before for before, after in itertools.pairwise(times[9:])), encoding


def slowdown_under_bulk(server: Server, ask: Callable[[], float]) -> tuple[float, float]:
    """The median seconds of an interactive request on an idle server, and behind a bulk lane that is kept full."""
    idle = [ask() for _ in range(7)]
    done = Event()

    def keep_asking() -> None:
        while not done.is_set():
            parts = (picture_part(new_photo(next(fresh)), "low"), "Describe this.")
            with server.post(parts, STREAM | {"service_tier": "flex", "max_tokens": 32}) as stream:
                for _ in itertools.takewhile(lambda _: not done.is_set(), stream):
                    pass

    with ThreadPoolExecutor(BULK_REQUESTS) as pool, contextlib.ExitStack() as stack:
        workers = [pool.submit(keep_asking) for _ in range(BULK_REQUESTS)]
        stack.callback(done.set)
        time.sleep(5)
        busy = []
        for _ in range(7):
            time.sleep(0.43)
            busy.append(ask())
    for worker in workers:
        worker.result()
    return statistics.median(idle), statistics.median(busy)


def lane_rows(server: Server) -> list[list[str]]:
    asks: dict[str, Callable[[], float]] = {
        "text": lambda: server.ask(question(), max_tokens=32, ignore_eos=True)[1],
        "one tile": lambda: server.ask(picture_part(new_photo(next(fresh)), "low"), max_tokens=32, ignore_eos=True)[1],
    }
    rows = []
    for name, ask in asks.items():
        idle, busy = slowdown_under_bulk(server, ask)
        rows.append(
            [
                f"Interactive, {name}: idle; bulk lane full",
                f"{idle:.2f} s; {busy:.2f} s ({busy / idle:.2f}x)",
                "no lanes",
            ]
        )
    return rows


def compare(ours: Server, peer: Server) -> list[list[str]]:
    note(f"{STREAMS} streams")
    rounds = [(total_rate(ours), total_rate(peer)) for _ in range(5)]
    our_rate, peer_rate = (statistics.median(rates) for rates in zip(*rounds, strict=True))
    note("a picture seen before")
    seen = [picture_then_again(server) for server in (ours, peer)]
    note("pauses")
    pauses = [longest_pause(server) for server in (ours, peer)]
    note("lanes")
    return [
        [
            f"{STREAMS} text streams",
            f"{our_rate:.0f} tokens/s ({our_rate / peer_rate:.2f}x)",
            f"{peer_rate:.0f} tokens/s",
        ],
        [
            "Longest pause beside 13 tiles",
            *(f"{pause:.2f} s ({pause / whole:.1%} of {whole:.1f} s)" for pause, whole in pauses),
        ],
        [
            "13 tiles: new; behind other text",
            *(f"{new:.1f} s; {again:.1f} s ({new / again:.1f}x)" for new, again in seen),
        ],
        *lane_rows(ours),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--soak-minutes", type=float, default=10, help="0 leaves the soak out")
    options = parser.parse_args()
    model_folder()

    # A waiting stream hears only keep-alives, so these are how soon the bulk clients can leave.
    config = PEERS / "server-benchmark.toml"
    config.write_text('[server]\nkeep_alive_interval = "500ms"\n')
    command = [
        str(BUILD / "ommat"),
        "serve",
        "--no-drafts",
        "--model",
        MODEL,
        "--threads",
        str(options.threads),
        "--config",
        str(config),
    ]
    with (
        serving(command, PEERS / "ommat-server.log") as ours,
        llama_server(options.threads, "-np", str(STREAMS), "-c", str(STREAMS * 2048)) as peer,
    ):
        rows = compare(ours, peer)
    print_machine()
    print(f"{MODEL}, {options.threads} threads")
    print_table(["", "ommat", "llama-server Q8_0"], *rows)
    if options.soak_minutes > 0:
        note("soak")
        report = soak(BUILD / "ommat", MODEL, options.soak_minutes)
        print()
        print_report(report)
        sys.exit(1 if report.problems else 0)


if __name__ == "__main__":
    main()
