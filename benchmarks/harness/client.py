"""Starts an OpenAI-compatible server on loopback, and asks it."""

import base64
import contextlib
import json
import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any


def picture_part(jpeg: bytes, detail: str = "high") -> dict[str, Any]:
    url = "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()
    return {"type": "image_url", "image_url": {"url": url, "detail": detail}}


@dataclass
class Server:
    url: str
    pid: int

    def post(self, parts: tuple[str | dict[str, Any], ...], settings: dict[str, Any]) -> Any:
        content = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
        body = json.dumps({"messages": [{"role": "user", "content": content}], "temperature": 0} | settings).encode()
        request = urllib.request.Request(f"{self.url}/v1/chat/completions", body, {"Content-Type": "application/json"})
        return urllib.request.urlopen(request, timeout=600)

    def ask(self, *parts: str | dict[str, Any], **settings: Any) -> tuple[Any, float]:
        """The completion, and the seconds that it took."""
        start = time.perf_counter()
        with self.post(parts, settings) as reply:
            return json.load(reply), time.perf_counter() - start


@contextlib.contextmanager
def serving(command: list[str], log: Path, environment: Mapping[str, str] | None = None) -> Iterator[Server]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with log.open("w") as file:
        address = ["--host", "127.0.0.1", "--port", str(port)]
        process = subprocess.Popen([*command, *address], stdout=file, stderr=file, env=environment)
    try:
        server = Server(f"http://127.0.0.1:{port}", process.pid)
        deadline = time.monotonic() + 120
        while not is_healthy(server):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"the server did not come up; see {log}")
            time.sleep(0.1)
        yield server
    finally:
        process.kill()
        process.wait()


def is_healthy(server: Server) -> bool:
    with contextlib.suppress(OSError), urllib.request.urlopen(f"{server.url}/health", timeout=5):
        return True
    return False
