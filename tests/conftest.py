import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def build():
    """The folder of built programs; `./run test` sets it for the sanitizer presets."""
    return Path(os.environ.get("OMMAT_BUILD_DIR", ROOT / "build"))


@pytest.fixture(scope="session")
def samples():
    """Public sample data beside the checkout. Tests that want it are skipped where it is absent."""
    folder = Path(os.environ.get("OMMAT_SAMPLES", ROOT.parent / "shared" / "samples"))
    if not folder.is_dir():
        pytest.skip("no sample data; set OMMAT_SAMPLES to its folder")
    return folder
