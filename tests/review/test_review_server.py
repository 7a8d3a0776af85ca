"""The page's server, without a browser."""

import io
import signal
import socket

import pytest
from PIL import Image
from reviewing import name
from servers import PATIENCE, wait_for


def test_a_check_that_was_acknowledged_outlives_a_kill(job):
    job.label(3)
    with job.serving() as server:
        assert "is using it" in job.review("--summary", code=2).stderr
        assert server.ask("/api/checks", [[1, "blue"]]).json()[0]["by"] == "person"
    job.review("--summary")
    assert job.checks() == {name(1): "blue"}
    with job.serving() as server:
        assert server.ask("/api/undo", []).status == 400


@pytest.mark.parametrize(("ending", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 0)])
def test_the_outputs_follow_the_checks(job, ending, code):
    job.label(3)
    with job.serving() as server:
        server.ask("/api/checks", [[1, "blue"]])
        wait_for(job.checks)
        server.ask("/api/checks", [[1, None], [2, "red"]])
        server.process.send_signal(ending)
        assert server.process.wait(PATIENCE) == code
    assert job.checks() == {name(2): "red"}


def test_other_sites_and_wrong_requests_are_refused(job):
    job.label(3, "--limit", 2)
    with job.serving() as server:
        assert server.url.startswith("http://127.0.0.1:")
        port = server.url.rpartition(":")[2]
        for headers in [
            {"host": f"site.example:{port}"},
            {"host": "127.0.0.1.example"},
            {"origin": "http://site.example"},
            {"origin": "http://127.0.0.1:1"},
            {"origin": "null"},
            {"sec-fetch-site": "cross-site"},
            {"sec-fetch-site": "same-site"},
        ]:
            assert server.ask("/api/checks", [[0, "blue"]], headers).status == 403, headers
            assert [server.ask(path, None, headers, position=0).status for path in ("/", "/picture")] == [403, 403]
        assert server.ask("/", None, {"host": "localhost:9", "origin": "http://localhost:9"}).status == 200
        assert server.ask("/api/checks", [[0, "blue"]], {"content-type": "text/plain"}).status == 415
        assert server.ask("/api/checks", [[0, "blue"]], session="0").status == 409

        for body, status in [
            ([[0, "blue"], [1, "mauve"]], 400),
            ([[0, "blue"], [2, "red"]], 404),
            ([[-1, "red"]], 404),
            ([[0]], 400),
            ({}, 400),
            ([[0, "red"]] * 10_001, 400),
        ]:
            assert server.ask("/api/checks", body).status == status
        assert server.ask("/api/summary").json()["checked"] == 0

        assert Image.open(io.BytesIO(server.ask("/picture", position=1).body)).size == (96, 64)
        assert [server.ask("/picture", position=at).status for at in (2, name(2), "")] == [404, 400, 404]
        assert [server.ask(path).status for path in ("/labels.parquet", f"/../photos/{name(2)}")] == [404, 404]


def test_a_port_in_use_is_named(job):
    job.label(1)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "give another --port\n" in job.review("--port", taken.getsockname()[1], code=1).stderr


def test_paging_skips_nothing_while_checks_change_the_filter(job):
    job.label(100)
    with job.serving() as server:
        first = server.ask("/api/items", view="all", answer=0).json()
        server.ask("/api/checks", [[item["position"], "blue"] for item in first["items"]])
        second = server.ask("/api/items", view="all", answer=0, **{"from": first["more"]}).json()
    assert (first["total"], second["total"], second["more"]) == (67, 7, None)
    assert [item["position"] for item in first["items"] + second["items"]] == [n for n in range(100) if n % 3 != 2]
