import gc
import os
import signal
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent

# A shell starts its background jobs with Ctrl-C ignored, and they would pass that on to every program under test.
signal.signal(signal.SIGINT, signal.default_int_handler)
# The clients' packages make a large heap, which the default threshold would have the collector walk again and again.
gc.set_threshold(20_000)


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


@pytest.fixture(scope="session")
def tiny_model(build):
    """The folder of one of tiny_models.CONFIGS, which the build wrote."""
    return lambda name: build / "tiny-models" / name


@pytest.fixture(scope="session")
def real_models(build):
    """For tests that run models from the Hub, which the sanitizers would slow down thirty times."""
    if build.name.endswith("san"):
        pytest.skip("real models run only in the release build")


@pytest.fixture(scope="session")
def ommat(build):
    """Runs the program and checks its exit code."""

    def run(*arguments, code=0, env=None, **options):
        command = [build / "ommat", *(item if isinstance(item, bytes) else str(item) for item in arguments)]
        done = subprocess.run(command, capture_output=True, env=os.environ | (env or {}), **options)
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert done.returncode == code, done.stderr
        return done

    return run
