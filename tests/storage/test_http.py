import signal
import threading

import pytest


def picture(exchange):
    exchange.reply(200, b"picture")


def redirect(location, status=302):
    return lambda exchange: exchange.reply(status, b"moved", {"Location": location})


def test_a_url_is_followed_through_redirects(probe, serve):
    store = serve(picture)
    front = serve(redirect(f"{store.url}/b c?sign=%2F"))
    assert probe("fetch", f"{front.url.upper()}/my picture.png", 7).stdout == "picture"
    assert [server.requests[0][1] for server in (front, store)] == ["/my%20picture.png", "/b%20c?sign=%2F"]


def test_standard_input_is_read(probe):
    assert probe("fetch", "/dev/stdin", 200_000, stdin="x" * 200_000).stdout == "x" * 200_000


def test_an_unreadable_file_is_named(probe, tmp_path):
    probe.obey_permissions()
    (tmp_path / "private.png").touch(mode=0)
    assert "private.png: no permission" in probe("fetch", "private.png", 9, code=2).stderr


@pytest.mark.parametrize("length", [10**12, None])
def test_a_large_body_is_refused_whether_announced_or_not(probe, serve, length):
    server = serve(lambda exchange: exchange.reply(200, b"x" * 100, {"Content-Length": length}, cut_after=100))
    assert "too large" in probe("fetch", server.url, 99, code=2).stderr


@pytest.mark.parametrize(
    ("answer", "code", "cause"),
    [
        (lambda exchange: exchange.reply(404), 2, "HTTP 404"),
        (lambda exchange: exchange.reply(503), 1, "try again later"),
        (lambda exchange: exchange.reply(200, b"picture", cut_after=3), 1, "connection broke"),
        (redirect("/again?key=secret"), 1, "more than 10 times"),
    ],
)
def test_errors_give_the_cause_and_no_secret(probe, serve, answer, code, cause):
    url = serve(answer).url
    result = probe("fetch", url.replace("//", "//me:secret@") + "/a.png?key=secret", 99, code=code)
    assert f"{url}/a.png: " in result.stderr and cause in result.stderr
    assert "secret" not in result.stderr and result.stdout == ""


def test_a_redirect_cannot_lead_to_a_file(probe, serve, tmp_path):
    (tmp_path / "local").write_text("content")
    result = probe("fetch", serve(redirect((tmp_path / "local").as_uri())).url, 99, code=1)
    assert "only http and https" in result.stderr and result.stdout == ""


@pytest.mark.parametrize(("status", "echo"), [(307, "POST question"), (303, "GET ")])
def test_a_post_leaves_its_authorization_behind_at_another_port(probe, serve, status, echo):
    other = serve(lambda exchange: exchange.reply(200, exchange.command.encode() + b" " + exchange.body))
    first = serve(redirect(other.url, status))
    assert probe("post", first.url, "question").stdout == echo
    assert [server.requests[0][2]["Authorization"] for server in (first, other)] == ["Bearer secret", None]


def test_only_the_start_of_an_error_body_is_read(probe, serve):
    server = serve(lambda exchange: (exchange.reply(400, b"e" * 20_000, {"Content-Length": 10**12}), exchange.hang()))
    result = probe("post", server.url, "")
    assert result.stdout == "e" * 16384 and result.stderr == "status 400\n"


def test_a_silent_server_times_out(probe, serve):
    assert "sent nothing for 1 s" in probe("post", serve(lambda exchange: exchange.hang()).url, "", code=1).stderr


def test_a_stop_ends_the_wait(probe, serve):
    asked = threading.Event()
    process = probe.start("fetch", serve(lambda exchange: (asked.set(), exchange.hang())).url, 9)
    assert asked.wait(20)
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=20)[1] == "interrupted\n"


def test_the_proxy_variables_are_honoured(probe, serve):
    origin, proxy = serve(picture), serve(lambda exchange: exchange.reply(200, b"proxied"))
    assert probe("fetch", origin.url, 9, http_proxy=proxy.url).stdout == "proxied"
    assert probe("fetch", origin.url, 9, http_proxy=proxy.url, no_proxy="127.0.0.1").stdout == "picture"


def test_a_certificate_is_trusted_only_through_a_bundle(probe, serve, tls):
    url = serve(picture, tls.context).url
    assert "SSL_CERT_FILE" in probe("fetch", url, 9, code=1).stderr
    for variable in ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"]:
        assert probe("fetch", url, 9, **{variable: tls.certificate}).stdout == "picture"
