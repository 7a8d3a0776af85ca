from contextlib import ExitStack

import pytest
from servers import Server
from upstreams import MockUpstream


@pytest.fixture
def running():
    """Ends what a test has started, the last first."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def new_mock(running):
    return lambda **model: running.enter_context(MockUpstream(**model))


@pytest.fixture
def mock(new_mock):
    return new_mock()


@pytest.fixture
def serve(build, running, tmp_path_factory):
    """Starts an ommat in front of the given upstreams."""

    def start(*urls, config=None):
        flags = [word for url in urls for word in ("--upstream", url)]
        server = Server(build / "ommat", tmp_path_factory.mktemp("front"), *flags, config=config)
        running.callback(server.stop)
        return server

    return start


@pytest.fixture
def front(serve, mock):
    return serve(mock.url)
