"""HTTP itself: framing, limits, slow and vanishing clients."""

import base64
import hashlib
import json
import re
import resource
import socket
import time
from contextlib import ExitStack

import pytest
from servers import RawClient, chat, wait_for

BODY = json.dumps(chat())
POST = "POST /v1/chat/completions HTTP/1.1\r\n"
LIMITS = """
[server]
max_header_size = "2KiB"
max_body_size = "1MiB"
body_memory = "1.5MiB"
max_unread_size = "512KiB"
[media]
max_download_size = "1KiB"
"""
# Requests wait here until three have come.
HELD = """
[server]
client_timeout = "1s"
idle_timeout = "1s"
keep_alive_interval = "20ms"
[batcher]
max_batch = 3
max_wait = "1h"
"""


@pytest.fixture(scope="module")
def server(start_server):
    return start_server(config=LIMITS)


@pytest.fixture(scope="module")
def held(start_server):
    return start_server(config=HELD)


def test_one_connection_serves_pipelined_requests_in_order(server):
    with RawClient(server) as client:
        client.post(chat()).send("GET /nowhere HTTP/1.1\r\n\r\n").post(chat(stream=True))
        client.send("\r\nGET /v1/models?a=%20 HTTP/1.1\r\nconnection: close\r\n\r\n")
        answers = [client.read_answer() for _ in range(4)]
        assert client.is_closed()
    assert [answer.status for answer in answers] == [200, 404, 200, 200]
    assert answers[2].body.endswith(b"data: [DONE]\n\n")
    assert len({answer.headers["x-request-id"] for answer in answers}) == 4


def test_a_chunked_request_may_be_cut_at_every_byte(server):
    chunks = "".join(f"{len(part):x};note=1\r\n{part}\r\n" for part in (BODY[:7], BODY[7:]))
    with RawClient(server) as client:
        client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for character in f"{POST}Transfer-Encoding: chunked\r\n\r\n{chunks}0\r\nx-trailer: 1\r\n\r\n":
            client.send(character)
            time.sleep(0.001)
        assert client.read_answer().json()["choices"] == server.call("/v1/chat/completions", chat()).json()["choices"]


def test_continue_is_sent_only_for_a_body_that_is_wanted(server):
    with RawClient(server) as client:
        client.send(f"{POST}expect: 100-continue\r\ncontent-length: {len(BODY)}\r\n\r\n")
        assert client.read_head().status == 100
        assert client.send(BODY).read_answer().status == 200
        client.send(f"{POST}expect: 100-continue\r\ncontent-length: {2**20 + 1}\r\n\r\n")
        assert client.read_answer().error() == (413, "request_too_large")
        assert client.is_closed()


def test_http_1_0_streams_without_chunks(server):
    body = json.dumps(chat(stream=True))
    with RawClient(server) as client:
        client.send(f"POST /v1/chat/completions HTTP/1.0\r\ncontent-length: {len(body)}\r\n\r\n{body}")
        answer = client.read_answer()
    assert "transfer-encoding" not in answer.headers
    assert answer.body.startswith(b"data: {") and answer.body.endswith(b"data: [DONE]\n\n")


@pytest.mark.parametrize("path", ["/", "/health", "/v1/models", "/nowhere"])
def test_head_gives_the_length_and_no_body(server, path):
    with RawClient(server) as client:
        client.send(f"HEAD {path} HTTP/1.1\r\n\r\nGET {path} HTTP/1.1\r\n\r\n")
        head, whole = client.read_head(), client.read_answer()
    assert (head.status, int(head.headers["content-length"])) == (whole.status, len(whole.body))


@pytest.mark.parametrize(
    "text, error",
    [
        ("\x16\x03\x01 not http\r\n\r\n", (400, "malformed_http")),
        (f"{POST}content-length: -1\r\n\r\n", (400, "malformed_http")),
        (f"{POST}content-length: 2\r\ncontent-length: 3\r\n\r\n", (400, "malformed_http")),
        (f"{POST}content-length: 2\r\ntransfer-encoding: chunked\r\n\r\n", (400, "malformed_http")),
        (f"{POST}transfer-encoding: gzip\r\n\r\n", (400, "malformed_http")),
        (f"{POST}transfer-encoding: chunked\r\n\r\nzz\r\n", (400, "malformed_http")),
        (f"{POST}a: {'x' * 3000}\r\n\r\n", (431, "headers_too_large")),
        (POST + "a: b\r\n" * 50_000, (431, "headers_too_large")),
        (f"{POST}transfer-encoding: chunked\r\n\r\n1;{'x' * 3000}", (431, "headers_too_large")),
        (f"{POST}transfer-encoding: chunked\r\n\r\n0\r\n" + "a: b\r\n" * 50_000, (431, "headers_too_large")),
        (f"{POST}transfer-encoding: chunked\r\n\r\n" + f"400\r\n{'x' * 1024}\r\n" * 1025, (413, "request_too_large")),
    ],
    ids=lambda value: repr(value[-24:]),
)
def test_a_bad_request_gets_an_error_and_ends_its_connection(server, text, error):
    with RawClient(server) as client:
        answer = client.send(text).read_answer()
        assert client.is_closed()
    assert answer.error() == error
    assert set(answer.json()["error"]) == {"message", "type", "param", "code"}
    assert answer.headers["x-request-id"]


def test_a_refusal_reaches_a_client_that_sends_everything_first(server):
    assert server.call("/v1/chat/completions", bytes(20 * 2**20)).error() == (413, "request_too_large")
    assert server.call("/v1/chat/completions", BODY.encode().ljust(2**20)).status == 200


def test_large_bodies_share_one_budget_that_small_ones_pass_by(server):
    large = BODY.encode().ljust(2**20)
    with RawClient(server) as slow:
        slow.send(f"{POST}content-length: {len(large)}\r\n\r\n").send(large[:-1])
        server.wait_for_metric("ommat_body_memory_bytes", 2**20 - 1 - 64 * 1024)
        refused = server.call("/v1/chat/completions", large)
        assert refused.error() == (503, "memory_full") and refused.headers["retry-after"] == "1"
        assert server.call("/v1/chat/completions", chat()).status == 200
    server.wait_for_metric("ommat_body_memory_bytes", 0)
    assert server.call("/v1/chat/completions", large).status == 200


def test_slow_senders_and_idle_connections_are_dropped(held):
    with RawClient(held) as idle, RawClient(held) as in_head, RawClient(held) as in_body:
        in_head.send(POST)
        in_body.send(f"{POST}content-length: 100\r\n\r\n{{")
        assert in_head.read_answer().error() == in_body.read_answer().error() == (408, "request_timeout")
        assert idle.is_closed() and in_head.is_closed() and in_body.is_closed()


def test_a_stream_that_is_not_read_is_dropped(server):
    with RawClient(server) as client:
        client.post(chat(stream=True, n=16, max_tokens=900, logprobs=True, top_logprobs=20))
        request_id = client.read_head().headers["x-request-id"]
        wait_for(lambda: re.search(f"{request_id} .* cut\n", server.log()))
        server.wait_for_metric("ommat_requests_in_flight", 0)
        assert b"[DONE]" not in client.file.read()


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_frees_its_place(held, stream):
    with RawClient(held) as client:
        client.post(chat(stream=stream))
        held.wait_for_metric('ommat_queue_depth{lane="interactive"}', 1)
    held.wait_for_metric('ommat_queue_depth{lane="interactive"}', 0)
    held.wait_for_metric("ommat_requests_in_flight", 0)


def test_keep_alives_are_comments_without_a_blank_line(held):
    with RawClient(held) as waiting:
        assert waiting.post(chat(stream=True)).read_head().headers["content-type"] == "text/event-stream"
        received = b""
        while received.count(b": keep-alive\n") < 3:
            received += waiting.read_chunk()
        with RawClient(held) as second, RawClient(held) as third:
            second.post(chat())
            third.post(chat())
            received += b"".join(iter(waiting.read_chunk, b""))
    assert b"keep-alive\n\n" not in received
    assert received.endswith(b"data: [DONE]\n\n")


def test_a_thousand_connections_are_served_and_the_cap_is_told(start_server):
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (800, hard))  # The server must raise what it inherits.
    try:
        server = start_server(config="[server]\nmax_connections = 1000")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with ExitStack() as stack:
        clients = [stack.enter_context(RawClient(server)) for _ in range(1000)]
        for client in clients:
            client.send("GET /v1/models HTTP/1.1\r\n\r\n")
        assert {client.read_answer().status for client in clients} == {200}
        assert server.call("/v1/models").error() == (503, "too_many_connections")
    wait_for(lambda: server.call("/health").status == 200)
    server.wait_for_metric("ommat_open_connections", 1)


def test_the_page_may_run_only_its_own_script(server, root):
    page = server.call("/")
    before, after = (root / "src/server/page.html").read_bytes().split(b"{max_body_bytes}")
    assert page.body.removeprefix(before).removesuffix(after).isdigit()
    policy = dict(rule.split(" ", 1) for rule in page.headers["content-security-policy"].split("; "))
    assert (policy["default-src"], policy["connect-src"], policy["img-src"]) == ("'none'", "'self'", "data:")
    for tag in ("script", "style"):
        contents = re.findall(f"<{tag}[^>]*>(.*?)</{tag}".encode(), page.body, re.DOTALL)
        hashes = [f"'sha256-{base64.b64encode(hashlib.sha256(text).digest()).decode()}'" for text in contents]
        assert policy[f"{tag}-src"] == (" ".join(hashes) or "'none'")


def test_wrong_paths_and_methods(server):
    assert server.call("/chat/completions", chat()).error() == (404, "not_found")
    refused = server.call("/health", b"x")
    assert refused.error() == (405, "method_not_allowed") and refused.headers["allow"] == "GET, HEAD"


def test_a_foreign_page_cannot_drive_a_server_without_keys(server):
    def call(**headers):
        return server.call("/v1/chat/completions", chat(), headers=headers)

    for origin in ("http://other.example", "null", f"http://127.0.0.1:{server.port + 1}"):
        assert call(origin=origin).error() == (403, "foreign_origin")
    assert call(host="other.example", origin="http://other.example").error() == (403, "foreign_host")
    assert call(origin=server.url).status == 200
    assert call(host="localhost:9", origin="http://localhost:9").status == call(host="[::1]:9").status == 200
