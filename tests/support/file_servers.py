"""Loopback servers of a folder's files: a plain one that sends byte ranges, and a mock of the Hugging Face Hub."""

import contextlib
import hashlib
import http.server
import json
import re
import socket
import sys
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qs, quote, unquote, urlsplit

PIECE_BYTES = 16384
STALE_TOKEN = "hf_expired"


class Pacer:
    """Limits all its callers together to a number of bytes a second, with no burst after idle time."""

    def __init__(self, rate: float | None) -> None:
        self.rate, self.free_at, self.lock = rate, 0.0, threading.Lock()

    def book(self, size: int, started: float) -> float:
        """When a piece of a body that was begun at `started` may leave."""
        if not self.rate:
            return 0.0
        with self.lock:
            # A sender may make up for a sleep that ran a little long.
            self.free_at = max(self.free_at, started, time.monotonic() - 0.02) + size / self.rate
            return self.free_at


@dataclass
class Seen:
    path: str  # decoded, without the query
    query: dict[str, list[str]]
    headers: dict[str, str]  # names in lower case
    port: int  # the client's, which tells connections apart


class Exchange(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "RangeServer"

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.seen = Seen(unquote(url.path), parse_qs(url.query), headers, self.client_address[1])
        self.server.requests.append(self.seen)
        if not self.server.intercept(self):
            self.server.answer(self)

    do_HEAD = do_GET

    def send_head(self, status: int, size: int, headers: Mapping[str, object]) -> None:
        self.send_response(status)
        for name, value in {"Content-Length": size, **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def reply(self, status: int, body: bytes = b"", headers: Mapping[str, object] | None = None) -> bool:
        """Returns True, so that an `intercept` can end with it."""
        self.send_head(status, len(body), headers or {})
        if self.command != "HEAD":
            self.wfile.write(body)
        return True

    def send_file(self, path: Path, *, ranges: bool = True, cut_after: int | None = None, etag: str = "") -> bool:
        if not path.is_file():
            return self.reply(404)
        status = path.stat()
        headers = {"ETag": f'"{etag or f"{status.st_size}-{status.st_mtime_ns}"}"'}
        start, end = 0, status.st_size
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")) if ranges else None
        if asked:
            start, end = int(asked[1]), min(end, int(asked[2] or end) + 1)
            if start >= end:
                return self.reply(416, headers=headers | {"Content-Range": f"bytes */{status.st_size}"})
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{status.st_size}"
        self.send_head(206 if asked else 200, end - start, headers)
        if cut_after is not None and start + cut_after < end:
            end, self.close_connection = start + cut_after, True
        if self.command != "HEAD":
            self.send_paced(path, start, end)
        return True

    def send_paced(self, path: Path, start: int, end: int) -> None:
        own, started = Pacer(self.server.connection_rate), time.monotonic()
        with path.open("rb") as file:
            file.seek(start)
            while piece := file.read(min(PIECE_BYTES, end - file.tell())):
                due = max(pacer.book(len(piece), started) for pacer in (own, self.server.total))
                if (wait := due - time.monotonic()) > 0:
                    time.sleep(wait)
                with self.server.lock:
                    self.server.bytes_sent += len(piece)
                self.wfile.write(piece)

    def log_message(self, format: str, *args: Any) -> None:
        pass


class RangeServer(http.server.ThreadingHTTPServer):
    """Serves `folder` at `url` inside a `with`. Rates are bytes a second, for each connection and for all together.

    `intercept` sees each request first, and returns True if it has answered.
    """

    request_queue_size = 256

    def __init__(self, folder: Path, connection_rate: float | None = None, total_rate: float | None = None) -> None:
        super().__init__(("127.0.0.1", 0), Exchange)
        self.folder, self.connection_rate, self.total = folder, connection_rate, Pacer(total_rate)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests: list[Seen] = []
        self.bytes_sent = 0  # of files' content
        self.lock = threading.Lock()
        self.intercept: Callable[[Exchange], bool] = lambda _: False

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: socket.socket | tuple[bytes, socket.socket], client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)

    def answer(self, exchange: Exchange) -> bool:
        path = exchange.seen.path.lstrip("/")
        return exchange.reply(404) if ".." in path.split("/") else exchange.send_file(self.folder / path)


class HubServer(RangeServer):
    """Serves `folder` as the main branch of a dataset; give its `url` as HF_ENDPOINT.

    Files above `small_bytes` lie on another origin, `files`, behind signed links that `expire_links` makes void. A link
    that was asked for with a Range serves only that range. The same folder is also the bucket of that name.
    """

    def __init__(self, folder: Path, repository: str = "owner/name", token: str | None = None) -> None:
        super().__init__(folder)
        self.repository, self.token = repository, token
        self.page_size, self.small_bytes, self.signature = 1000, 8192, 0
        self.commits: dict[str, Path] = {}
        self.refs: dict[str, str] = {}
        self.commit("main", folder)
        self.files = RangeServer(folder)
        self.files.intercept = self.answer_link
        self.stack = contextlib.ExitStack()

    def __enter__(self) -> Self:
        self.stack.enter_context(self.files)
        return super().__enter__()

    def __exit__(self, *_: object) -> None:
        self.stack.close()
        super().__exit__()

    def commit(self, ref: str, folder: Path) -> str:
        """Points a branch, or a tag if it starts with "v", at a new commit that holds `folder`."""
        self.refs[ref] = hashlib.sha1(str(len(self.commits)).encode()).hexdigest()
        self.commits[self.refs[ref]] = folder
        return self.refs[ref]

    def expire_links(self) -> None:
        self.signature += 1

    def answer_link(self, exchange: Exchange) -> bool:
        if exchange.seen.query.get("Signature") != [str(self.signature)]:
            return exchange.reply(403)
        if exchange.seen.query.get("ByteRange", [exchange.headers["Range"]]) != [exchange.headers["Range"]]:
            return exchange.reply(403, b"Auth failed: invalid range")
        _, commit, path = exchange.seen.path.split("/", 2)
        return exchange.send_file(self.commits[commit] / path)

    def answer(self, exchange: Exchange) -> bool:
        given = exchange.headers["Authorization"]
        if given == f"Bearer {STALE_TOKEN}":
            return exchange.reply(401, headers={"X-Error-Message": "Invalid credentials in Authorization header"})
        signed_in = not self.token or given == f"Bearer {self.token}"
        route = f"(?:/api)?/buckets/{self.repository}/(tree|resolve)/?(.*)"
        if signed_in and (found := re.fullmatch(route, exchange.seen.path)):
            return self.answer_about_bucket(exchange, *found.groups())
        route = r"(?:/api(?:/resolve-cache)?)?/datasets/([^/]+/[^/]+)/(refs|revision|tree|resolve|(?=[0-9a-f]{40}))"
        found = re.fullmatch(route + r"/?([^/]*)/?(.*)", urlsplit(exchange.path).path)
        if not found or found[1] != self.repository or not signed_in:
            return exchange.reply(404 if given else 401, headers={"X-Error-Code": "RepoNotFound"})
        _, action, revision, path = map(unquote, found.groups())
        if action == "refs":
            kinds: dict[str, list[dict[str, str]]] = {"branches": [], "tags": []}
            for name, target in self.refs.items():
                kinds["tags" if name.startswith("v") else "branches"].append({"name": name, "targetCommit": target})
            return exchange.reply(200, json.dumps(kinds).encode())
        commit = self.refs.get(revision, revision)
        if commit not in self.commits:
            return exchange.reply(404, headers={"X-Error-Code": "RevisionNotFound"})
        if action == "revision":
            return exchange.reply(200, json.dumps({"id": self.repository, "sha": commit}).encode())
        file = self.commits[commit] / path
        if ".." in path.split("/") or not (file.is_dir() if action == "tree" else file.is_file()):
            return exchange.reply(404, headers={"X-Error-Code": "EntryNotFound"})
        if action == "tree":
            return self.send_page(exchange, self.commits[commit], file)
        if action != "resolve":
            return exchange.send_file(file, etag=self.hash_of(file))
        target = f"/api/resolve-cache/datasets/{self.repository}/{commit}/{quote(path)}"
        if large := file.stat().st_size > self.small_bytes:
            target = self.signed_link(exchange, commit, path)
        headers = {"Location": target, "X-Repo-Commit": commit, "X-Linked-ETag": f'"{self.hash_of(file)}"'}
        return exchange.reply(302 if large else 307, headers=headers)

    def signed_link(self, exchange: Exchange, commit: str, path: str) -> str:
        bound = f"&ByteRange={quote(exchange.headers['Range'])}" if "Range" in exchange.headers else ""
        return f"{self.files.url}/{commit}/{quote(path)}?Signature={self.signature}{bound}"

    def answer_about_bucket(self, exchange: Exchange, action: str, path: str) -> bool:
        root = self.commits[self.refs["main"]]
        files = {str(file.relative_to(root)): file for file in root.rglob("*") if file.is_file()}
        if action == "tree":  # the path is a prefix of names, not a folder
            entries = [
                {"type": "file", "path": name, "size": file.stat().st_size, "xetHash": self.hash_of(file)}
                for name, file in files.items()
                if name.startswith(path)
            ]
            return exchange.reply(200, json.dumps(entries).encode())
        if path not in files:
            return exchange.reply(404, headers={"X-Error-Code": "EntryNotFound"})
        link = self.signed_link(exchange, self.refs["main"], path)
        return exchange.reply(302, headers={"Location": link, "X-Xet-Hash": self.hash_of(files[path])})

    def hash_of(self, file: Path) -> str:
        content = file.read_bytes()
        if len(content) > self.small_bytes:
            return hashlib.sha256(content).hexdigest()
        return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()

    def send_page(self, exchange: Exchange, root: Path, folder: Path) -> bool:
        paths = folder.rglob("*") if exchange.seen.query.get("recursive") else folder.iterdir()
        ordered = sorted(paths, key=lambda path: (path.is_file(), len(path.parts), path))
        start = int(exchange.seen.query.get("cursor", ["0"])[0])
        entries = []
        for path in ordered[start : start + self.page_size]:
            entry: dict[str, object] = {"type": "directory", "path": str(path.relative_to(root)), "size": 0}
            if path.is_file():
                entry |= {"type": "file", "size": path.stat().st_size, "oid": self.hash_of(path)}
                if path.stat().st_size > self.small_bytes:
                    entry |= {"oid": "0" * 40, "lfs": {"oid": entry["oid"], "size": entry["size"]}}
            entries.append(entry)
        after = f"{self.url}{urlsplit(exchange.path).path}?recursive=true&cursor={start + self.page_size}"
        more = start + self.page_size < len(ordered)
        return exchange.reply(200, json.dumps(entries).encode(), {"Link": f'<{after}>; rel="next"'} if more else {})
