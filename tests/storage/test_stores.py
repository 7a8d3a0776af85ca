"""What every kind of store does alike, and what is particular to a web server."""

import hashlib
import os
import socket
import threading

import pytest
from file_servers import HubServer, RangeServer
from s3_server import s3_server  # noqa: F401


@pytest.fixture
def web(folder):
    with RangeServer(folder) as server:
        yield server


@pytest.fixture(params=["disk", "http", pytest.param("s3", marks=pytest.mark.extras), "hub"])
def place(request, folder):
    """The folder's location, and the variables that lead there."""
    if request.param == "disk":
        yield str(folder), {}
    elif request.param == "http":
        yield request.getfixturevalue("web").url, {}
    elif request.param == "s3":
        server = request.getfixturevalue("s3_server")
        yield server.upload(folder), server.variables
    else:
        with HubServer(folder) as hub:
            hub.page_size = 2
            yield "hf://datasets/owner/name", {"HF_ENDPOINT": hub.url}


def test_every_store_shows_the_same_files(store_tool, place, folder, content):
    location, variables = place
    tool = store_tool(location, **variables)
    files = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    found = {name: tool.find(name) for name in files}
    for name, data in files.items():
        assert found[name]["size"] == len(data) and tool.holds(name, data)
    for start, size in [(0, 1), (4000, 200), (4096, 1), (599_999, 1)]:
        assert tool.holds("big.bin", content, start, size)
    assert "ends after 600000 bytes" in tool.refusal("read", "big.bin", 599_999, 2)
    assert [tool.find(name) for name in ("absent", "a", "a/absent")] == [None] * 3
    assert "stay inside" in tool.refusal("find", "a/../../x")
    assert tool.source(f"{location}/a/b c+d.txt")["size"] == 4
    assert tool.source(location) is None

    if location.startswith("http"):
        assert "cannot be listed" in tool.refusal("list", "")
        return
    listed = tool.list("")
    assert [(file["path"], file["size"]) for file in listed] == [(name, len(files[name])) for name in sorted(files)]
    assert all(file["version"] == found[file["path"]]["version"] != "" for file in listed if file["size"])
    assert tool.list("absent") == []
    inside = [name for name in sorted(files) if name.startswith("a/")]
    assert [file["path"] for file in tool.list("a")] == inside
    tool.open(tool.open(f"{location}/a/")["pinned"])
    assert ["a/" + file["path"] for file in tool.list("")] == inside


def test_a_closed_folder_is_an_error_unless_it_is_the_systems_own(store_tool, folder):
    tool = store_tool(folder / "a", obey_permissions=True)
    for name in ("lost+found", ".Trashes"):
        (folder / "a" / name).mkdir(mode=0)
    assert len(tool.list("")) == 2
    (folder / "a/photos").mkdir(mode=0)
    assert "photos/: no permission" in tool.refusal("list", "")


def test_a_folder_with_more_names_than_are_sorted_in_memory(store_tool, folder, tmp_path):
    names = [f"{number}.jpg" for number in range(33_000)]
    (tmp_path / "many").mkdir()
    for name in names:
        os.link(folder / "empty", tmp_path / "many" / name)
    assert [file["path"] for file in store_tool(tmp_path / "many").list("")] == sorted(names)


def test_one_connection_carries_only_the_bytes_asked_for(store_tool, web, content):
    tool = store_tool(web.url)
    for _ in range(5):
        tool.find("big.bin")
        assert tool.holds("big.bin", content, 100_000, 1000)
    assert tool.traffic() == {"bytes": 5 * (4096 + 1000), "requests": 10}
    assert web.bytes_sent == 5 * (4096 + 1000)
    assert len({seen.port for seen in web.requests}) == 1
    assert "cannot be written" in tool.refusal("write", "a", "text")


def test_a_cut_answer_goes_on_where_it_ended(store_tool, web, folder, content):
    tool = store_tool(web.url, retries=1)
    tool.find("big.bin")
    web.intercept = lambda exchange: exchange.send_file(folder / "big.bin", cut_after=100_000)
    assert tool.holds("big.bin", content)
    assert web.bytes_sent == len(content)


def reset(exchange):
    exchange.close_connection = True
    exchange.connection.shutdown(socket.SHUT_RDWR)
    return True


@pytest.mark.parametrize(
    "fault",
    [
        reset,
        lambda exchange: exchange.reply(503),
        lambda exchange: exchange.reply(429, headers={"Retry-After": 0}),
        lambda exchange: exchange.reply(206, b"", {"Content-Range": "bytes 5000-5009/600000"}),
        lambda exchange: exchange.reply(206, b"0123456789", {"Content-Range": "bytes 5001-5010/600000"}),
    ],
)
def test_a_fault_is_retried_and_then_reported(store_tool, web, content, fault):
    tool = store_tool(web.url, retries=1)
    tool.find("big.bin")
    web.intercept = lambda exchange: len(web.requests) == 2 and fault(exchange)
    assert tool.holds("big.bin", content, 5000, 10)
    web.intercept = fault
    assert tool.refusal("read", "big.bin", 5000, 10).startswith(f"failure: {web.url}/big.bin: ")


def test_a_failure_is_not_taken_for_an_absent_file(store_tool, web):
    web.intercept = lambda exchange: exchange.reply(403)
    tool = store_tool(web.url.replace("//", "//me:secret@") + "/a?token=secret")
    message = tool.refusal("find", "b")
    assert f"{web.url}/a/b: the server answered HTTP 403" in message and "secret" not in message
    assert web.requests[0].query == {"token": ["secret"]} and "authorization" in web.requests[0].headers
    assert tool.open(web.url.replace("//", "//me:secret@") + "/a/?token=secret")["pinned"] == f"{web.url}/a"


def test_a_server_that_ignores_range(store_tool, web, folder, content):
    tool = store_tool(web.url)
    tool.find("big.bin")
    web.intercept = lambda exchange: exchange.send_file(folder / exchange.seen.path[1:], ranges=False)
    assert tool.holds("big.bin", content, 300_000, 10)

    tool.find("big.bin")
    asked = len(web.requests)
    assert tool.holds("big.bin", content, 300_000, 10) and len(web.requests) == asked
    os.truncate(folder / "empty", 64 * 2**20 + 1)
    assert "ignores Range" in tool.refusal("find", "empty")


@pytest.mark.parametrize("change", ["content", "size", "gone"])
def test_a_file_that_changed_is_noticed(store_tool, web, folder, content, change):
    path = folder / "big.bin"
    if change == "size":
        web.intercept = lambda exchange: exchange.send_file(path, etag="never changes")
    tool = store_tool(web.url)
    tool.find("big.bin")
    path.write_bytes(content[::-1] + b"more" * (change == "size"))
    os.utime(path, (1, 1))
    if change == "gone":
        path.unlink()
    assert "changed while it was being read" in tool.refusal("read", "big.bin", 5000, 10)


def test_a_stop_ends_a_long_wait(store_tool, web):
    web.intercept = lambda exchange: exchange.reply(429, headers={"RateLimit": '"resolvers";r=0;t=15'})
    tool = store_tool(web.url, retries=1)
    tool.stop_soon()
    assert tool.refusal("find", "big.bin").startswith("cancelled")
    assert len(web.requests) <= 1


def test_dropping_a_prefetch_closes_its_connections(store_tool, web):
    tool = store_tool(web.url)
    together, closed = threading.Barrier(5), threading.Semaphore(0)

    def stay_silent(exchange):
        if exchange.headers["Range"] == "bytes=0-4095":
            return False
        together.wait(30)
        exchange.rfile.read(1)
        closed.release()
        return True

    web.intercept = stay_silent
    tool.prefetch("big.bin", 100_000, 400_000)
    together.wait(30)
    tool.drop("big.bin")
    assert all(closed.acquire(timeout=20) for _ in range(4))


def test_a_forked_child_makes_its_own_connections_and_threads(store_tool, web, content):
    tool = store_tool(web.url)
    in_flight, go_on = threading.Event(), threading.Event()

    def hold_the_parent(exchange):
        if exchange.headers["Range"] == "bytes=5000-5999":
            in_flight.set()
            go_on.wait(30)

    web.intercept = hold_the_parent
    tool.prefetch("big.bin", 5000, 1000)
    assert in_flight.wait(30)
    tool.find("a.b")  # It leaves an idle connection.
    parents = {seen.port for seen in web.requests}

    assert tool.fork("read", "big.bin", 5000, 500) == hashlib.sha256(content[5000:5500]).hexdigest()
    assert web.requests[-1].port not in parents
    tool.fork("prefetch", "big.bin", 100_000, 1000)
    go_on.set()
    assert tool.holds("big.bin", content, 5000, 1000)
    tool.find("empty")
    assert [seen.port in parents for seen in web.requests if seen.path == "/empty"] == [True]
