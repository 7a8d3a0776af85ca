"""Runs `ommat serve` on a free loopback port."""

import http.client
import json
import os
import re
import signal
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

PATIENCE = 120  # seconds; the sanitizers on a busy machine need them


def wait_for(condition, what="the condition"):
    """Polls until `condition` gives something true, and returns that."""
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.01)
    return result


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body)

    def error(self):
        """The status and the error's code."""
        return self.status, self.json()["error"]["code"]


class Server:
    """`folder` takes its log and its config, which is TOML text. `url` has no /v1."""

    def __init__(self, program, folder, *flags, config=None, env=None):
        command = [program, "serve", "--port", "0", *map(str, flags)]
        if config is not None:
            (folder / "config.toml").write_text(config)
            command += ["--config", folder / "config.toml"]
        self._log = Path(folder) / "server.log"
        self._stopped = False
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | (env or {}))
        try:
            self.url, port = wait_for(self._address, "the server to listen").groups()
        except BaseException:
            self.process.kill()
            self.process.wait()
            raise
        self.port = int(port)

    def _address(self):
        assert self.process.poll() is None, self.log()
        return re.search(r"listening on (http://\S+:(\d+))\n", self.log())

    def log(self):
        return self._log.read_text(errors="replace")

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)

    def call(self, path, body=None, *, key=None, method=None, headers=None):
        """One request on a new connection: a GET, or with a body (bytes, or anything for JSON) a POST."""
        headers = ({"authorization": f"Bearer {key}"} if key else {}) | (headers or {})
        if body is not None:
            headers.setdefault("content-type", "application/json")
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
        connection = self.connect()
        try:
            connection.request(method or ("GET" if body is None else "POST"), path, body, headers)
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())
        finally:
            connection.close()

    def metrics(self, key=None):
        """Each series as it is written, such as 'ommat_queue_depth{lane="bulk"}', and its value."""
        answer = self.call("/metrics", key=key)
        assert answer.status == 200, answer.body
        samples = (line.rsplit(" ", 1) for line in answer.body.decode().splitlines() if not line.startswith("#"))
        return {name: float(value) for name, value in samples}

    def wait_for_metric(self, name, value):
        wait_for(lambda: self.metrics().get(name) == value, f"{name} to be {value}")

    def stop(self, how=signal.SIGTERM, code=0):
        """Sends the signal, unless that is None, and checks that the server ends cleanly. Only the first call acts."""
        if self._stopped:
            return
        self._stopped = True
        if how is not None:
            self.process.send_signal(how)
        try:
            self.process.wait(PATIENCE)
        finally:
            self.process.kill()
        log = self.log()
        assert self.process.returncode == code, log[-8000:]
        assert not re.search(r"Sanitizer|runtime error:", log), log[-8000:]


class RawClient:
    """A socket to a server, for what an HTTP library would not send."""

    def __init__(self, server):
        self.socket = socket.create_connection(("127.0.0.1", server.port), PATIENCE)
        self.file = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.file.close()
        self.socket.close()

    def send(self, data):
        self.socket.sendall(data.encode() if isinstance(data, str) else data)
        return self

    def post(self, body, path="/v1/chat/completions", key="none"):
        text = json.dumps(body)
        return self.send(
            f"POST {path} HTTP/1.1\r\nauthorization: Bearer {key}\r\ncontent-length: {len(text)}\r\n\r\n{text}"
        )

    def read_head(self):
        status = int(self.file.readline().split()[1])
        return Answer(status, http.client.parse_headers(self.file), b"")

    def read_chunk(self):
        size = int(self.file.readline(), 16)
        return self.file.read(size + 2)[:size]

    def read_answer(self):
        answer = self.read_head()
        if "transfer-encoding" in answer.headers:
            answer.body = b"".join(iter(self.read_chunk, b""))
        else:
            answer.body = self.file.read(int(answer.headers.get("content-length", -1)))
        return answer

    def is_closed(self):
        """Waits for the next byte, or the end."""
        return self.file.read(1) == b""


def chat(content="Hello", **fields):
    """The body of a short chat completion."""
    messages = [{"role": "user", "content": content}]
    return {"messages": messages, "max_tokens": 4, "temperature": 0, "ignore_eos": True} | fields
