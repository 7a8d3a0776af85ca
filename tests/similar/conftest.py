import json

import pytest


@pytest.fixture(scope="session")
def embed(ommat, tiny_model):
    def run(source, out, *options, code=0):
        ommat("embed", source, "--out", out, "--model", tiny_model("siglip"), *options, code=code)
        return out

    return run


@pytest.fixture(scope="session")
def answer(ommat):
    """What a command prints with --json."""
    return lambda *arguments: json.loads(ommat(*arguments, "--json").stdout)
