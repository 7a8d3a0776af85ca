"""For tests of --upstream: a scripted OpenAI server, a relay that cuts connections, and ways to ask."""

import base64
import contextlib
import io
import json
import random
import select
import socket
import socketserver
import threading
from collections import Counter
from dataclasses import dataclass
from http.client import HTTPMessage
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from PIL import Image


def chunk(delta=None, finish=None, *, index=0, id="c1", **choice):
    return {"id": id, "choices": [{"index": index, "delta": delta or {}, "finish_reason": finish, **choice}]}


def answer(*texts, id="c1"):
    """The events of a whole completion."""
    usage = {"prompt_tokens": 11, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 5}}
    deltas = [chunk({"content": text}, id=id) for text in texts]
    end = [chunk(finish="stop", id=id), {"id": id, "choices": [], "usage": usage}, "[DONE]"]
    return [chunk({"role": "assistant", "content": ""}, id=id), *deltas, *end]


def frames(events, *, ids=False):
    texts = [event if isinstance(event, str) else json.dumps(event, ensure_ascii=False) for event in events]
    return [(f"id: {i}\r\n" * ids + f"data: {text}\r\n\r\n").encode() for i, text in enumerate(texts, 1)]


@dataclass
class Call:
    """One POST, and the means to answer it."""

    handler: BaseHTTPRequestHandler
    headers: HTTPMessage
    body: dict
    number: int  # among the calls with this prompt, from 0

    @property
    def prompt(self):
        return prompt_of(self.body)

    def stream(self, *pieces, end="clean"):
        """`end` is clean, reset (the body lacks its last chunk) or open (until the client closes)."""
        self.handler.send_response(200)
        self.handler.send_header("Content-Type", "text/event-stream")
        self.handler.send_header("Transfer-Encoding", "chunked")
        self.handler.end_headers()
        for piece in filter(None, pieces):
            self.handler.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        if end == "clean":
            self.handler.wfile.write(b"0\r\n\r\n")
            return
        if end == "open":
            with contextlib.suppress(ConnectionError):
                self.handler.rfile.read()
        self.hang_up()

    def hang_up(self):
        self.handler.close_connection = True

    def refuse(self, status, message="no", code=None, headers=None):
        self.handler.send_json(status, {"error": {"message": message, "code": code}}, headers)


def prompt_of(body):
    return json.dumps(content) if isinstance(content := body["messages"][-1]["content"], list) else content


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def send_json(self, status, value, headers=None):
        body = json.dumps(value).encode()
        self.send_response(status)
        for name, text in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, text)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.send_json(200 if self.path == f"{self.server.base}/models" else 404, {"data": [self.server.model]})

    def do_DELETE(self):
        self.server.deleted.append(self.path)
        self.send_json(200, {})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path != f"{self.server.base}/chat/completions":
            return self.send_json(404, {})
        with self.server.lock:
            call = Call(self, self.headers, body, self.server.counts[prompt_of(body)])
            self.server.counts[call.prompt] += 1
            self.server.calls.append(call)
        self.server.script(call)

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass


class Loopback:
    daemon_threads = True
    request_queue_size = 128

    def start(self):
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class MockUpstream(Loopback, ThreadingHTTPServer):
    """Set `script` to a function that answers a Call."""

    base = "/v1"

    def __init__(self, **model):
        super().__init__(("127.0.0.1", 0), Handler)
        self.model = {"id": "mock"} | model
        self.lock = threading.Lock()
        self.reset()
        self.start()

    def reset(self):
        self.script = lambda call: call.stream(*frames(answer("ok")))
        self.calls = []
        self.counts = Counter()
        self.deleted = []


class CuttingRelay(Loopback, socketserver.ThreadingTCPServer):
    """Passes connections on to a loopback port, and closes each after `limit` bytes of the server's."""

    def __init__(self, port, limit):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self.limit, self.cuts = port, limit, 0
        self.start()

    def finish_request(self, client, _):
        with socket.create_connection(("127.0.0.1", self.port)) as server, contextlib.suppress(OSError):
            left = self.limit
            while left:
                for source in select.select([client, server], [], [])[0]:
                    if not (data := source.recv(left if source is server else 65536)):
                        return
                    (client if source is server else server).sendall(data)
                    left -= len(data) if source is server else 0
            self.cuts += 1


def question(content, model="mock", **fields):
    return {"model": model, "messages": [{"role": "user", "content": content}]} | fields


def ask(server, content, **fields):
    return server.call("/v1/chat/completions", question(content, **fields))


def text_of(reply):
    assert reply.status == 200, reply.body
    return reply.json()["choices"][0]["message"]["content"]


def read_stream(reply):
    """The text of a streamed reply, and its error's message or None."""
    assert reply.status == 200, reply.body
    *events, last = [line[6:] for line in reply.body.decode().split("\n") if line.startswith("data: ")]
    choices = [choice for event in events for choice in json.loads(event)["choices"]]
    text = "".join(choice["delta"].get("content") or "" for choice in choices)
    return text, None if last == "[DONE]" else json.loads(last)["error"]["message"]


def png(seed, size=(60, 40)):
    file = io.BytesIO()
    Image.frombytes("RGB", size, random.Random(seed).randbytes(size[0] * size[1] * 3)).save(file, "PNG")
    return file.getvalue()


def picture_part(file, detail="auto"):
    url = "data:image/png;base64," + base64.b64encode(file).decode()
    return {"type": "image_url", "image_url": {"url": url, "detail": detail}}


def text_part(text):
    return {"type": "text", "text": text}
