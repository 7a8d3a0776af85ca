"""A small dataset for the tests of the frame stream, and ways to look at what comes out."""

import itertools
import json
import subprocess
import sys
import textwrap

import coverage_order
import pytest
from robot_datasets import Camera, Spec, write_dataset

# The cameras and the rows roll over at different episodes, and one episode is empty.
SMALL = Spec(
    (12, 7, 0, 19, 1, 9, 23, 5, 14, 11),
    cameras=[
        Camera("top", (48, 32), episodes_per_file=4, drift=0.3),
        Camera("wrist", (48, 32), gop=20, b_frames=2, episodes_per_file=3, one_take=True),
    ],
    episodes_per_file=5,
    shuffle_tasks=True,
)
ALL = list(range(sum(SMALL.lengths)))


@pytest.fixture(scope="session", name="small")
def small_fixture(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("small"), SMALL)


def indices(items, count=None):
    return [int(item["index"]) for item in itertools.islice(items, count)]


def planned(seed=0, epoch=0, pool_size=32, spec=SMALL, **layout):
    """Each span's indices, as coverage_order.py computes them."""
    spans = coverage_order.order(spec.lengths, seed, epoch, pool_size, **layout)
    return [[spec.start(episode) + frame for episode, frame in span] for span in spans]


def through_json(checkpoint):
    return json.loads(json.dumps(checkpoint))


def run_script(script, *arguments, code=0):
    """Runs in a new Python process. Returns what it printed."""
    command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == code, done.stderr
    return done.stdout
