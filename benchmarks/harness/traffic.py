"""Good, bad and abandoned requests. Each raises if the server's answer is not of the right kind."""

import asyncio
import base64
import io
import json
import random
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from PIL import Image

from harness.http_client import Connection, connect, message

KEY = "sk-soak"
MAX_BODY_BYTES = 2**20
CHAT = "/v1/chat/completions"
RESPONSES = "/v1/responses"
WORDS = ("parcel", "red", "door", "count", "the", "broken", "label", "où", "箱", "🦋", "left", "of")
SCHEMA = {
    "type": "object",
    "properties": {"ok": {"type": "boolean"}},
    "required": ["ok"],
    "additionalProperties": False,
}


class WrongAnswer(Exception):
    pass


def check(holds: bool, seen: object) -> None:
    if not holds:
        raise WrongAnswer(str(seen)[:300])


@dataclass
class Client:
    port: int
    model: str
    draw: random.Random

    def words(self) -> str:
        return " ".join(self.draw.choices(WORDS, k=self.draw.randint(1, 12)))

    def picture(self, *, broken: bool = False) -> list[Any]:
        """Half are one of four that the caches know, and half are new."""
        pixels = random.Random(self.draw.randrange(self.draw.choice([4, 2**32]))).randbytes(96 * 64 * 3)
        file = io.BytesIO()
        Image.frombytes("RGB", (96, 64), pixels).save(file, "PNG" if broken else self.draw.choice(["PNG", "JPEG"]))
        data = file.getvalue()[: self.draw.randrange(1, file.tell() // 2) if broken else None]
        image = {"url": "data:image/png;base64," + base64.b64encode(data).decode(), "detail": "low"}
        return [{"type": "image_url", "image_url": image}, {"type": "text", "text": self.words()}]

    def chat(self, content: object = None, **fields: object) -> bytes:
        body = {
            "model": self.model,
            "messages": [{"role": "user", "content": content or self.words()}],
            "max_tokens": self.draw.randint(1, 16),
            "seed": self.draw.randrange(2**31),
            "service_tier": self.draw.choice(["auto", "auto", "flex"]),
        }
        return json.dumps(body | fields).encode()

    def response(self, **fields: object) -> bytes:
        return json.dumps({"model": self.model, "input": self.words(), "max_output_tokens": 16} | fields).encode()

    @asynccontextmanager
    async def call(
        self, path: str, body: bytes = b"", *, status: int = 200, key: str = KEY, length: int | None = None
    ) -> AsyncIterator[Connection]:
        async with connect(self.port) as connection:
            await connection.send(message("POST" if body else "GET", path, key, body, length))
            if (got := await connection.status()) != status:
                raise WrongAnswer(f"HTTP {got} for {status}: {(await connection.text())[:300]}")
            yield connection

    async def json(self, path: str, body: bytes = b"") -> Any:
        async with self.call(path, body) as connection:
            return await connection.json()

    async def refused(self, status: int, body: bytes, *, key: str = KEY, length: int | None = None) -> None:
        async with self.call(CHAT, body, status=status, key=key, length=length) as connection:
            answer = await connection.json()
        check(bool(answer["error"]["message"]), answer)


def check_completion(answer: Any, choices: int = 1) -> None:
    reasons = [choice["finish_reason"] for choice in answer["choices"]]
    check(len(reasons) == choices and set(reasons) <= {"stop", "length"}, answer)
    check(answer["usage"]["completion_tokens"] >= choices, answer)


async def chat(client: Client) -> None:
    choices = client.draw.choice([1, 1, 3])
    check_completion(await client.json(CHAT, client.chat(n=choices, stop=["\n"])), choices)


async def streamed_chat(client: Client) -> None:
    async with client.call(CHAT, client.chat(stream=True, logprobs=True, top_logprobs=2)) as connection:
        *chunks, last = [event async for event in connection.events()]
    check(last == "[DONE]" and chunks[-1]["choices"][0]["finish_reason"] in ("stop", "length"), last)


async def picture(client: Client) -> None:
    answer = await client.json(CHAT, client.chat(client.picture()))
    check_completion(answer)
    check(answer["ommat_timings"]["media_tokens"] > 0, answer)


async def schema(client: Client) -> None:
    wanted = {"type": "json_schema", "json_schema": {"name": "verdict", "schema": SCHEMA, "strict": True}}
    [choice] = (await client.json(CHAT, client.chat(response_format=wanted, max_tokens=64)))["choices"]
    check(json.loads(choice["message"]["content"]) in ({"ok": True}, {"ok": False}), choice)


async def response(client: Client) -> None:
    answer = await client.json(RESPONSES, client.response())
    check(answer["status"] in ("completed", "incomplete"), answer)


async def resumed_response(client: Client) -> None:
    async with (
        client.call(RESPONSES, client.response(background=True, stream=True)) as connection,
        aclosing(connection.events()) as stream,
    ):
        events = [await anext(stream) for _ in range(client.draw.randint(1, 3))]
    path = f"{RESPONSES}/{events[0]['response']['id']}?stream=true&starting_after={events[-1]['sequence_number']}"
    async with client.call(path) as connection:
        events += [event async for event in connection.events()]
    numbers = [event["sequence_number"] for event in events]
    check(numbers == list(range(len(events))), numbers)
    check(events[-1]["type"] in ("response.completed", "response.incomplete"), events[-1])


async def malformed_json(client: Client) -> None:
    body = client.chat()
    await client.refused(400, client.draw.choice([body[: client.draw.randrange(1, len(body))], b"[" * 5000, b"\xff"]))


async def broken_picture(client: Client) -> None:
    await client.refused(400, client.chat(client.picture(broken=True)))


async def wrong_key(client: Client) -> None:
    await client.refused(401, client.chat(), key="sk-wrong")


async def oversize_body(client: Client) -> None:
    await client.refused(413, client.chat(), length=MAX_BODY_BYTES + 1)


async def beyond_the_context(client: Client) -> None:
    await client.refused(400, client.chat("1 " * 10_000))


async def left_while_sending(client: Client) -> None:
    whole = message("POST", CHAT, KEY, client.chat(client.picture()))
    async with connect(client.port) as connection:
        await connection.send(whole[: client.draw.randrange(client.draw.choice([100, len(whole)]))])


async def left_while_waiting(client: Client) -> None:
    async with connect(client.port) as connection:
        await connection.send(message("POST", CHAT, KEY, client.chat(client.picture(), max_tokens=200)))
        await asyncio.sleep(client.draw.uniform(0, 0.1))


async def left_while_reading(client: Client) -> None:
    async with (
        client.call(CHAT, client.chat(stream=True, max_tokens=200, ignore_eos=True)) as connection,
        aclosing(connection.events()) as stream,
    ):
        for _ in range(client.draw.randint(1, 4)):
            await anext(stream)


GOOD = (chat, streamed_chat, picture, schema, response, resumed_response)
BAD = (malformed_json, broken_picture, wrong_key, oversize_body, beyond_the_context)
ABANDONED = (left_while_sending, left_while_waiting, left_while_reading)
KINDS: tuple[Callable[[Client], Awaitable[None]], ...] = (*GOOD, *GOOD, *BAD, *ABANDONED)
