from contextlib import ExitStack

import pytest
from servers import Server
from upstreams import MockUpstream


@pytest.fixture
def mock():
    with MockUpstream() as upstream:
        yield upstream


@pytest.fixture
def serve(build, tmp_path_factory):
    with ExitStack() as running:

        def start(*flags, config=None):
            server = Server(build / "ommat", tmp_path_factory.mktemp("server"), "--threads", 1, *flags, config=config)
            running.callback(server.stop)
            return server

        yield start
