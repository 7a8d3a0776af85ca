"""50 large pictures at once under a small budget, then ten times as many: does resident memory stay bounded?

The model is real, but the pictures repeat and are taken at low detail, so that the time goes into decoding and not into
the encoder. Every request is still decoded in full. The server may decode 16 at once, so only the budget holds it back,
as the last row shows with a budget that holds nothing back.
"""

import argparse
import asyncio
import base64
import io
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.http_client import connect, message
from harness.report import note, print_machine, print_table
from harness.setting import BUILD, MODEL, ROOT, peak_memory
from PIL import Image

PICTURE = (4000, 3000)
CROWD = 50
BUDGET_MIB = 192  # room to decode two of the pictures at once
NO_BUDGET_MIB = 16384
# Bodies are outside the media budget: body_memory bounds them, and a client that finds it full tries again.
BODY_MIB = 32
OTHER_MIB = 64  # the first 64 KiB of each body, which body_memory leaves out; connections; copies made while parsing

CONFIG = f"""
[server]
max_queue = {20 * CROWD}
max_body_size = "4MiB"
body_memory = "{BODY_MIB}MiB"

[media]
max_download_size = "4MiB"
max_decodes = 16
"""


def photo(size: tuple[int, int]) -> bytes:
    file = io.BytesIO()
    Image.open(ROOT / "docs" / "example.png").convert("RGB").resize(size).save(file, "JPEG", quality=50)
    return file.getvalue()


def request(jpeg: bytes, number: int) -> bytes:
    """The number follows the picture's end, so that the decode cache takes each request's file for a new one."""
    picture = {"url": "data:image/jpeg;base64," + base64.b64encode(jpeg + b"%d" % number).decode(), "detail": "low"}
    content = [{"type": "image_url", "image_url": picture}, {"type": "text", "text": "What is this?"}]
    body = {"messages": [{"role": "user", "content": content}], "max_tokens": 1}
    return message("POST", "/v1/chat/completions", "none", json.dumps(body).encode())


async def send_until_answered(port: int, data: bytes, draw: random.Random) -> None:
    for _ in range(100):
        async with connect(port) as connection:
            await connection.send(data)
            status, text = await connection.status(), await connection.text()
        if status == 200:
            return
        if status != 503:
            sys.exit(f"HTTP {status}: {text}")
        await asyncio.sleep(draw.uniform(1, 6))
    sys.exit("the server stayed full")


async def send_crowd(port: int, jpeg: bytes, count: int) -> None:
    await asyncio.gather(*(send_until_answered(port, request(jpeg, n), random.Random(n)) for n in range(count)))


@contextmanager
def server_with(budget_mib: int, model: str) -> Iterator[tuple[int, int]]:
    """Its process id and its port."""
    with tempfile.TemporaryDirectory() as folder:
        config, log = Path(folder, "admission.toml"), Path(folder, "server.log")
        config.write_text(CONFIG)
        flags = ["--port", "0", "--config", str(config), "--model", model, "--media-memory", f"{budget_mib}MiB"]
        with log.open("wb") as output, subprocess.Popen([BUILD / "ommat", "serve", *flags], stderr=output) as server:
            try:
                while not (address := re.search(r"listening on \S+:(\d+)\n", log.read_text(errors="replace"))):
                    if server.poll() is not None:
                        sys.exit(f"the server did not start:\n{log.read_text(errors='replace')}")
                    time.sleep(0.05)
                yield server.pid, int(address[1])
            finally:
                server.kill()


def resident_memory(pid: int) -> float:
    """In MiB. The peak starts again from here."""
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    return peak_memory(pid)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL)
    model = parser.parse_args().model
    small, large = photo((400, 300)), photo(PICTURE)
    print_machine()
    print(f"pictures of {PICTURE[0]}x{PICTURE[1]} in bodies of {len(large) // 1024} KiB; memory in MiB")
    print(f"bound = idle + budget + {BODY_MIB} for bodies + {OTHER_MIB}")

    rows = [["Requests", "Budget", "Idle", "Peak", "Bound", "Afterwards", "Seconds"]]
    holds = True
    for budget, crowds in ((BUDGET_MIB, (CROWD, 10 * CROWD)), (NO_BUDGET_MIB, (CROWD,))):
        with server_with(budget, model) as (pid, port):
            asyncio.run(send_crowd(port, small, 1))  # the encoder's buffers belong to the idle figure
            idle = resident_memory(pid)
            for count in crowds:
                start = time.monotonic()
                asyncio.run(send_crowd(port, large, count))
                seconds, peak, bound = time.monotonic() - start, peak_memory(pid), idle + budget + BODY_MIB + OTHER_MIB
                note(f"{count} requests under a budget of {budget} MiB: a peak of {peak:.0f}, from {idle:.0f}")
                holds &= peak <= bound
                rows.append([f"{n:.0f}" for n in (count, budget, idle, peak, bound, resident_memory(pid), seconds)])
    print_table(*rows)
    if not holds:
        sys.exit("the peak is over the bound")


if __name__ == "__main__":
    main()
