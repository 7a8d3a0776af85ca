"""Pictures by URL. Every address here is one of these tests' own loopback mocks."""

import base64
import io
import threading
import time
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

import pytest
from PIL import Image
from servers import RawClient, chat, wait_for

CHAT = "/v1/chat/completions"
CONFIG = """
[media]
allow_networks = ["127.0.0.1/32"]
max_urls = 3
max_download_size = "4KiB"
download_timeout = "10m"
max_downloads = 2
"""


def png():
    file = io.BytesIO()
    Image.linear_gradient("L").resize((40, 30)).save(file, "PNG")
    return file.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        name, _, argument = self.path[1:].partition("?")
        self.send_response({"redirect": 302, "missing": 404}.get(name, 200))
        if name == "redirect":
            self.send_header("location", unquote(argument))
        if name == "huge":
            self.send_header("content-length", str(2**40))
        self.end_headers()
        with suppress(OSError):
            while name == "drip":
                self.wfile.write(b"x")
                time.sleep(0.05)
            self.wfile.write({"cut": png()[:60], "padded": png().ljust(3000, b"\0")}.get(name, png()))

    def log_message(self, *_):
        pass


@pytest.fixture
def mock():
    """Starts a host of pictures on one loopback address."""
    with ExitStack() as stack:

        def start(address="127.0.0.1"):
            host = stack.enter_context(ThreadingHTTPServer((address, 0), Handler))
            host.asked, host.url = [], f"http://{address}:{host.server_port}"
            threading.Thread(target=host.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(host.shutdown)
            return host

        yield start


@pytest.fixture(scope="module")
def server(start_server):
    return start_server(config=CONFIG)


def about(*urls, **fields):
    return chat([{"type": "image_url", "image_url": {"url": url}} for url in urls], **fields)


DATA_URL = "data:image/png;base64," + base64.b64encode(png()).decode()


def test_a_url_gives_the_answer_that_its_bytes_give(server, mock):
    url = mock().url
    by_url = server.call(CHAT, about(f"{url}/redirect?/a picture.png", logprobs=True))
    assert by_url.json()["choices"] == server.call(CHAT, about(DATA_URL, logprobs=True)).json()["choices"]


def test_loopback_is_refused_unless_it_is_allowed_and_no_proxy_is_used(start_server, mock):
    host, proxy = mock(), mock()
    server = start_server(env={"http_proxy": proxy.url, "no_proxy": "", "NO_PROXY": ""})
    for name in ("127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"):
        assert server.call(CHAT, about(f"http://{name}:{host.server_port}/a")).error() == (400, "media_url_forbidden")
    assert host.asked == proxy.asked == []
    server.stop()


def test_each_redirect_is_judged(server, mock, tmp_path):
    allowed, other = mock(), mock("127.0.0.2")
    assert server.call(CHAT, about(f"{allowed.url}/redirect?{other.url}/a")).error() == (400, "media_url_forbidden")
    assert len(allowed.asked) == 1 and other.asked == []

    (tmp_path / "a.png").write_bytes(png())
    file_url = (tmp_path / "a.png").as_uri()
    for url in (file_url, str(tmp_path / "a.png"), f"{allowed.url}/redirect?{quote(file_url)}"):
        assert server.call(CHAT, about(url)).status == 400


def test_count_and_size_are_limited_for_the_whole_request(server, mock):
    host = mock()
    assert server.call(CHAT, about(*[f"{host.url}/a"] * 4)).error() == (400, "too_many_media_urls")
    assert host.asked == []
    assert server.call(CHAT, about(f"{host.url}/huge")).error() == (400, "media_too_large")
    assert server.call(CHAT, about(f"{host.url}/padded")).status == 200
    assert server.call(CHAT, about(*[f"{host.url}/padded"] * 2)).error() == (400, "media_too_large")


def test_a_bad_download_is_a_400_that_hides_the_query(server, mock):
    url = mock().url
    missing = server.call(CHAT, about(f"{url}/missing?signature=secret"))
    assert (
        missing.error() == (400, "media_download_failed") and b"404" in missing.body and b"secret" not in missing.body
    )
    assert server.call(CHAT, about(f"{url}/cut", stream=True)).status == 400


def test_slow_downloads_hold_up_nothing_else_and_end_with_their_clients(server, mock):
    host = mock()
    with ExitStack() as stack:
        for _ in range(12):
            stack.enter_context(RawClient(server)).post(about(f"{host.url}/drip"))
        server.wait_for_metric("ommat_requests_in_flight", 12)
        wait_for(lambda: len(host.asked) >= 2)
        assert server.call(CHAT, chat()).status == server.call(CHAT, about(DATA_URL)).status == 200
        assert len(host.asked) == 2
    server.wait_for_metric("ommat_requests_in_flight", 0)


def test_a_download_has_a_deadline_and_a_spent_key_starts_none(start_server, mock):
    host = mock()
    server = start_server(config=CONFIG.replace('"10m"', '"300ms"') + "[limits]\nrpm = 1\ntpm = 500")
    late = server.call(CHAT, about(f"{host.url}/drip"))
    assert late.error() == (400, "media_download_failed")
    assert server.call(CHAT, about(f"{host.url}/a", max_tokens=500)).headers["x-should-retry"] == "false"
    assert server.call("/v1/models").status == 200
    assert server.call(CHAT, about(f"{host.url}/a")).error() == (429, "rate_limit_exceeded")
    assert "/a" not in host.asked
    server.stop()
