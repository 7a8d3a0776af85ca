import contextlib
import hashlib
import http.server
import json
import os
import random
import ssl
import subprocess
import threading
from types import SimpleNamespace

import pytest


class Exchange(http.server.BaseHTTPRequestHandler):
    """One request to a server of the `serve` fixture."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path, self.headers))
        with contextlib.suppress(ConnectionError):
            self.server.answer(self)

    do_HEAD = do_POST = do_GET

    def reply(self, status, body=b"", headers=(), cut_after=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | dict(headers)).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[:cut_after])
        self.close_connection = cut_after is not None

    def hang(self):
        """Stays silent until the client leaves."""
        self.rfile.read(1)

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    """Starts a loopback server that passes each Exchange to a function. It has `url` and `requests`."""
    with contextlib.ExitStack() as stack:

        def start(answer, tls=None):
            server = stack.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Exchange))
            if tls:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            server.answer, server.requests = answer, []
            server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
            threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield start


@pytest.fixture
def tls(tmp_path):
    """A server's `context`, with a self-signed `certificate` for 127.0.0.1."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*make.split(), *names], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return SimpleNamespace(context=context, certificate=certificate)


class Probe:
    """Runs probe.cpp with none of the caller's proxies, tokens or caches."""

    def __init__(self, program, home):
        self.program, self.home, self.launcher = program, home, []
        self.variables = {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}
        self.variables["HOME"] = home

    def start(self, *words, **variables):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        command = [*self.launcher, self.program, *map(str, words)]
        return subprocess.Popen(command, cwd=self.home, env=self.variables | variables, text=True, **pipes)

    def __call__(self, *words, code=0, stdin="", **variables):
        process = self.start(*words, **variables)
        try:
            out, err = process.communicate(stdin, timeout=60)
        finally:
            process.kill()
        assert process.returncode == code, err
        return subprocess.CompletedProcess(words, code, out, err)

    def obey_permissions(self):
        if os.geteuid() == 0:
            self.launcher = ["/usr/bin/setpriv", "--bounding-set=-dac_override,-dac_read_search"]
            if not os.path.exists(self.launcher[0]) or subprocess.run([*self.launcher, "true"]).returncode:
                pytest.skip("file permissions do not bind root, and setpriv cannot change that here")


@pytest.fixture
def probe(build, tmp_path):
    return Probe(build / "storage_probe", tmp_path)


class Refused(Exception):
    pass


class StoreTool:
    """A running store_tool.cpp: `tool.find("a")` sends the command `find a`, and an Error becomes Refused."""

    def __init__(self, process):
        self.process = process

    def __getattr__(self, command):
        def send(*words):
            print(command, *words, sep="\t", file=self.process.stdin, flush=True)
            answer = json.loads(self.process.stdout.readline())
            if command == "fork":
                assert "child_status" not in str(answer), "the child ended without an answer"
                assert json.loads(self.process.stdout.readline()) == {"result": {"child_status": 0}}
            if "error" in answer:
                raise Refused(f"{answer['fault']}: {answer['error']}")
            return answer["result"]

        return send

    def holds(self, name, content, start=0, size=None):
        part = content[start:][:size]
        return self.read(name, start, len(part)) == hashlib.sha256(part).hexdigest()

    def refusal(self, command, *words):
        with pytest.raises(Refused) as refused:
            getattr(self, command)(*words)
        return str(refused.value)


@pytest.fixture
def store_tool(build, tmp_path):
    """Starts a StoreTool with only the variables given, and opens a location if there is one."""
    processes = []

    def start(location=None, retries=2, obey_permissions=False, **variables):
        program = Probe(build / "store_tool", tmp_path)
        if obey_permissions:
            program.obey_permissions()
        processes.append(program.start(retries, **variables))
        tool = StoreTool(processes[-1])
        if location:
            tool.open(location)
        return tool

    yield start
    for process in processes:
        with process:
            try:
                assert process.communicate(timeout=30)[1] == "" and process.returncode == 0
            finally:
                process.kill()


@pytest.fixture
def content():
    return random.Random(0).randbytes(600_000)


@pytest.fixture
def folder(tmp_path, content):
    """Files whose names need escaping, and whose order differs from a walk of the folders."""
    files = {"big.bin": content, "empty": b"", "a/b c+d.txt": b"plus", "a.b": b"dot", "a/é & <ü>%20#?=.txt": b"odd"}
    for name, data in files.items():
        path = tmp_path / "files" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    return tmp_path / "files"
