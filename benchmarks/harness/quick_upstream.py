"""An upstream that answers every request at once with the same word, for measuring what a client costs."""

import asyncio
import contextlib
import json
import re
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


def reply(kind: str, body: str) -> bytes:
    return f"HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()


MODELS = reply("application/json", json.dumps({"data": [{"id": "quick"}]}))
EVENT = {"id": "c", "choices": [{"index": 0, "delta": {"content": "A shirt."}, "finish_reason": "stop"}]}
ANSWER = reply("text/event-stream", f"data: {json.dumps(EVENT)}\n\ndata: [DONE]\n\n")


@dataclass
class QuickUpstream:
    url: str = ""
    answers: int = 0
    first_answer_at: float | None = None  # by time.perf_counter; set it to None to have it taken again


class Connection(asyncio.Protocol):
    def __init__(self, upstream: QuickUpstream) -> None:
        self.upstream, self.received = upstream, b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.received += data
        head, is_whole, body = self.received.partition(b"\r\n\r\n")
        length = LENGTH.search(head)
        if not is_whole or (length and len(body) < int(length[1])):
            return
        self.received = b""
        self.transport.write(ANSWER if length else MODELS)
        if length:
            self.upstream.answers += 1
            self.upstream.first_answer_at = self.upstream.first_answer_at or time.perf_counter()


@contextlib.contextmanager
def quick_upstream() -> Iterator[QuickUpstream]:
    upstream, loop = QuickUpstream(), asyncio.new_event_loop()
    server = loop.run_until_complete(loop.create_server(lambda: Connection(upstream), "127.0.0.1", 0))
    upstream.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield upstream
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        server.close()
        loop.close()
