"""A dataset from LeRobot's own writer, and the items that its own reader gives."""

import functools
import json
import os
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest

TOP, WRIST, DEPTH = (f"observation.images.{name}" for name in ("top", "wrist", "depth"))
CASES = {
    "plain": {},
    "episodes": {"episodes": [2, 0]},
    "steps": {
        "episodes": [1, 2],
        "delta_timestamps": {key: [-2 / 30, 0, 0.2] for key in (TOP, WRIST, DEPTH, "action", "grid", "next.done")},
    },
    "one step": {"delta_timestamps": {key: [-1 / 30] for key in (TOP, WRIST, "action")}},
}


@pytest.fixture(name="oracle")
def oracle_fixture(request, root, tmp_path_factory):
    """The dataset's folder, and LeRobot's items for each case. LeRobot runs once, however many modules import this."""
    assert request.node.get_closest_marker("extras"), "a test that needs LeRobot must be marked `extras`"
    return _recorded(root, tmp_path_factory.getbasetemp() / "lerobot")


@functools.cache
def _recorded(root, folder):
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    python = Path(os.environ.get("OMMAT_LEROBOT_PYTHON", cache / "ommat/lerobot/env/bin/python"))
    if not python.exists():
        pytest.skip("no LeRobot; set OMMAT_LEROBOT_PYTHON to a Python that has it")
    folder.mkdir(exist_ok=True)
    env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "LD_PRELOAD")}
    env |= {"HF_HOME": str(folder / "home"), "HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    command = [python, root / "tests/support/lerobot_oracle.py", folder, json.dumps(list(CASES.values()))]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder / "dataset", dict(zip(CASES, pickle.loads((folder / "items.pickle").read_bytes()), strict=True))


def assert_same_items(items, expected):
    for ours, theirs in zip(items, expected, strict=True):
        assert ours.keys() == theirs.keys()
        for key, wanted in theirs.items():
            if isinstance(wanted, str):
                assert ours[key] == wanted
                continue
            value = np.asarray(ours[key])
            if value.dtype == np.uint8:
                value = value / np.float32(255)
            assert (value.shape, value.dtype) == (wanted.shape, wanted.dtype), key
            # Depth is in whole millimetres, which two exponential functions may round apart.
            assert np.allclose(value, wanted, rtol=0, atol={TOP: 2.001 / 255, DEPTH: 1}.get(key, 0)), key
