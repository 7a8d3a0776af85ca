"""1,000 open connections, then minutes of good, bad and abandoned requests: is each answered, and is memory flat?"""

import argparse
import asyncio
import os
import random
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Awaitable, Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from harness.http_client import Connection, connect, message
from harness.traffic import CHAT, KEY, KINDS, MAX_BODY_BYTES, Client, WrongAnswer, check, check_completion

CONNECTIONS = 1000
CLIENTS = 12
MAX_REQUESTS_A_SECOND = 200
PATIENCE = 600  # seconds for any one thing
MEMORY_SAMPLES = 60
WARM_UP = 1 / 3  # of the run, in which the caches and the allocator's arenas fill
LEAST_MINUTES_TO_JUDGE_MEMORY = 3
ALLOWED_GROWTH_MIB = 16
ALLOWED_GROWTH_SHARE = 0.03
WORK_GAUGES = ("ommat_queue_depth", "ommat_running_requests", "ommat_requests_in_flight", "ommat_body_memory_bytes")
EVICTIONS = ("ommat_prefix_cache_evicted_tokens_total", "ommat_embedding_cache_evicted_total")

# The caches are small, so that they are full early and any later growth is a leak.
CONFIG = f"""
[[keys]]
name = "soak"
key = "{KEY}"
rpm = 1_000_000
tpm = 1_000_000_000

[server]
max_connections = {2 * CONNECTIONS}
max_queue = {2 * CONNECTIONS}
max_body_size = "{MAX_BODY_BYTES // 1024}KiB"

[engine]
kv_memory = "64MiB"
embedding_cache = "1MiB"

[responses]
max_size = "2MiB"
"""


@dataclass
class Report:
    sent: Counter[str] = field(default_factory=Counter)
    wrong: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)  # with none, the server passed
    # Seconds, and resident MiB: the server's own, and pages of mapped files, which the system can take back.
    memory: list[tuple[float, float, float]] = field(default_factory=list)
    growth: float | None = None  # in MiB after the warm-up, if the run was long enough to tell
    caches_filled: bool = False

    async def record(self, kind: str, request: Awaitable[None]) -> None:
        self.sent[kind] += 1
        try:
            await asyncio.wait_for(request, PATIENCE)
        except (WrongAnswer, OSError, EOFError, ValueError, LookupError, TypeError, StopAsyncIteration) as error:
            self.wrong[kind] += 1
            if self.wrong[kind] == 1:
                self.problems.append(f"{kind}: {error!r}")


@contextmanager
def running_server(program: Path, model: str | None, report: Report) -> Iterator[tuple[subprocess.Popen[bytes], int]]:
    """The process and its port. How it ends goes into the report."""
    with tempfile.TemporaryDirectory() as folder:
        config, log = Path(folder, "soak.toml"), Path(folder, "server.log")
        config.write_text(CONFIG)
        command = [
            str(program),
            "serve",
            "--port",
            "0",
            "--config",
            str(config),
            *(["--model", model] if model else []),
        ]
        # AddressSanitizer holds back 256 MiB of freed memory by default, which would look like a leak.
        environment = os.environ | {"ASAN_OPTIONS": "quarantine_size_mb=16:" + os.environ.get("ASAN_OPTIONS", "")}
        with (
            log.open("wb") as output,
            subprocess.Popen(command, stdout=output, stderr=output, env=environment) as server,
        ):
            try:
                while not (address := re.search(r"listening on \S+:(\d+)\n", log.read_text(errors="replace"))):
                    if server.poll() is not None:
                        sys.exit(f"the server did not start:\n{log.read_text(errors='replace')}")
                    time.sleep(0.05)
                yield server, int(address[1])
                server.terminate()
                server.wait(PATIENCE)
            except subprocess.TimeoutExpired:
                report.problems.append(f"the server still ran {PATIENCE} s after SIGTERM")
            finally:
                server.kill()
        text = log.read_text(errors="replace")
        if server.returncode != 0:
            report.problems.append(f"the server's exit code was {server.returncode}; its log ends:\n{text[-2000:]}")
        if found := re.search(r".*(Sanitizer|runtime error:)", text):
            report.problems.append(f"a sanitizer reported:\n{text[found.start() :][:6000]}")


async def read_metrics(client: Client) -> dict[str, float]:
    """Each metric, summed over its labels."""
    async with client.call("/metrics") as connection:
        text = await connection.text()
    totals: dict[str, float] = {}
    for name, value in re.findall(r"^(\w+)(?:\{.*\})? (\S+)$", text, re.MULTILINE):
        totals[name] = totals.get(name, 0) + float(value)
    return totals


async def crowd(client: Client, report: Report) -> None:
    async def ask(connection: Connection) -> None:
        await connection.send(message("POST", CHAT, KEY, client.chat(max_tokens=1)))
        status, answer = await connection.status(), await connection.json()
        check(status == 200, answer)
        check_completion(answer)

    async with AsyncExitStack() as stack:
        connections = [await stack.enter_async_context(connect(client.port)) for _ in range(CONNECTIONS)]
        await asyncio.gather(*(report.record("open at once", ask(connection)) for connection in connections))


async def mix(client: Client, server: subprocess.Popen[bytes], seconds: float, report: Report) -> None:
    start = time.monotonic()

    async def send(own: Client) -> None:
        while time.monotonic() - start < seconds and server.poll() is None:
            kind = own.draw.choice(KINDS)
            pace = asyncio.sleep(CLIENTS / MAX_REQUESTS_A_SECOND)
            await asyncio.gather(report.record(kind.__name__.replace("_", " "), kind(own)), pace)

    async def watch_memory() -> None:
        for sample in range(1, MEMORY_SAMPLES + 1):
            await asyncio.sleep(start + seconds * sample / MEMORY_SAMPLES - time.monotonic())
            if server.poll() is not None:
                return
            pages = Path(f"/proc/{server.pid}/statm").read_text().split()[1:3]
            resident, mapped = (int(count) * resource.getpagesize() / 2**20 for count in pages)
            report.memory.append((time.monotonic() - start, resident - mapped, mapped))

    clients = [Client(client.port, client.model, random.Random(client.draw.random())) for _ in range(CLIENTS)]
    await asyncio.gather(watch_memory(), *map(send, clients))


async def come_to_rest(client: Client, report: Report) -> None:
    metrics = await read_metrics(client)
    while any(metrics[gauge] for gauge in WORK_GAUGES) or metrics["ommat_open_connections"] > 1:
        await asyncio.sleep(0.2)
        metrics = await read_metrics(client)
    report.caches_filled = all(metrics[counter] for counter in EVICTIONS)


async def exercise(server: subprocess.Popen[bytes], port: int, seconds: float, seed: int, report: Report) -> None:
    client = Client(port, "", random.Random(seed))
    client.model = (await client.json("/v1/models"))["data"][0]["id"]
    await crowd(client, report)
    await mix(client, server, seconds, report)
    await report.record("gauges back at 0", come_to_rest(client, report))


def judge_memory(report: Report) -> None:
    """Compares the medians of the first and the last quarter after the warm-up."""
    settled = [own for _, own, _ in report.memory[int(MEMORY_SAMPLES * WARM_UP) :]]
    quarter = len(settled) // 4
    before, after = statistics.median(settled[:quarter]), statistics.median(settled[-quarter:])
    report.growth = after - before
    if report.growth > max(ALLOWED_GROWTH_MIB, ALLOWED_GROWTH_SHARE * before):
        report.problems.append(f"its own memory grew from {before:.0f} to {after:.0f} MiB after the warm-up")


def soak(program: Path, model: str | None = None, minutes: float = 10, seed: int = 0) -> Report:
    """With no model, the server takes its default."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(4 * CONNECTIONS, hard)), hard))
    report = Report()
    with running_server(program, model, report) as (server, port):
        try:
            asyncio.run(exercise(server, port, 60 * minutes, seed, report))
        except (OSError, EOFError, WrongAnswer) as error:
            report.problems.append(f"the run broke off: {error!r}")
    if minutes >= LEAST_MINUTES_TO_JUDGE_MEMORY and len(report.memory) == MEMORY_SAMPLES:
        judge_memory(report)
    return report


def print_report(report: Report) -> None:
    print("| Request | Sent | Wrong |\n|---|---|---|")
    for kind, sent in sorted(report.sent.items()):
        print(f"| {kind} | {sent:,} | {report.wrong[kind]:,} |")
    print("\n| Seconds | Own MiB | Mapped files, MiB |\n|---|---|---|")
    for seconds, own, mapped in report.memory[5::6]:
        print(f"| {seconds:.0f} | {own:.1f} | {mapped:.1f} |")
    growth = "not judged in so short a run" if report.growth is None else f"{report.growth:+.1f} MiB"
    print(f"\nGrowth after the warm-up: {growth}. The caches {'filled' if report.caches_filled else 'did not fill'}.")
    print(*(f"FAILED {problem}" for problem in report.problems), sep="\n", end="\n" if report.problems else "Passed.\n")


def main() -> None:
    build = Path(os.environ.get("OMMAT_BUILD_DIR", Path(__file__).resolve().parents[1] / "build"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10, help="of mixed requests (default: 10)")
    parser.add_argument("--program", type=Path, default=build / "ommat", help="another build, such as a sanitizer's")
    parser.add_argument("--model", help="a Hugging Face name or a folder (default: the server's)")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if not options.program.is_file():
        parser.error(f"{options.program}: no such program; build it first")
    report = soak(options.program.resolve(), options.model, options.minutes, options.seed)
    print_report(report)
    sys.exit(1 if report.problems else 0)


if __name__ == "__main__":
    main()
