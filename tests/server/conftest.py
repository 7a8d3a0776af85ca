from contextlib import ExitStack

import pytest
from servers import Server


@pytest.fixture(scope="session")
def start_server(build, tiny_model, tmp_path_factory):
    """Starts a server that is stopped, and checked, at the end of the session at the latest.

    `model` is one of tiny_models.CONFIGS, a folder as a Path, or None to pass no --model. `config` is TOML text.
    """
    with ExitStack() as running:

        def start(*flags, config=None, model="vision", env=None):
            if model is not None:
                flags = ("--model", tiny_model(model), *flags)
            if "--threads" not in flags:
                flags = ("--threads", 1, *flags)
            server = Server(build / "ommat", tmp_path_factory.mktemp("server"), *flags, config=config, env=env)
            running.callback(server.stop)
            return server

        yield start
