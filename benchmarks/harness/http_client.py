"""A bare HTTP/1.1 client, one request a connection, which can also leave at any point."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any


def message(method: str, path: str, key: str, body: bytes = b"", length: int | None = None) -> bytes:
    """`length` is what the head claims, by default the truth."""
    head = f"{method} {path} HTTP/1.1\r\nhost: 127.0.0.1\r\nauthorization: Bearer {key}\r\n"
    return f"{head}content-type: application/json\r\ncontent-length: {length or len(body)}\r\n\r\n".encode() + body


@dataclass
class Connection:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    headers: dict[str, str] = field(default_factory=dict)

    async def send(self, data: bytes) -> None:
        self.writer.write(data)
        await self.writer.drain()

    async def status(self) -> int:
        """Reads the reply's head."""
        first, *lines = (await self.reader.readuntil(b"\r\n\r\n")).decode().strip().lower().split("\r\n")
        self.headers = {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}
        return int(first.split()[1])

    async def pieces(self) -> AsyncIterator[bytes]:
        if "content-length" in self.headers:
            yield await self.reader.readexactly(int(self.headers["content-length"]))
            return
        while size := int(await self.reader.readuntil(b"\r\n"), 16):
            yield (await self.reader.readexactly(size + 2))[:-2]

    async def text(self) -> str:
        return b"".join([piece async for piece in self.pieces()]).decode()

    async def json(self) -> Any:
        return json.loads(await self.text())

    async def events(self) -> AsyncGenerator[Any]:
        """Each event's JSON, or the text "[DONE]"."""
        rest = b""
        async for piece in self.pieces():
            *lines, rest = (rest + piece).split(b"\n")
            for data in (line.removeprefix(b"data: ").decode() for line in lines if line.startswith(b"data: ")):
                yield data if data == "[DONE]" else json.loads(data)


@asynccontextmanager
async def connect(port: int) -> AsyncIterator[Connection]:
    connection = Connection(*await asyncio.open_connection("127.0.0.1", port))
    try:
        yield connection
    finally:
        connection.writer.close()
