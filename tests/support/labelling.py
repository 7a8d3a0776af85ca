"""For tests of `label`: pictures that show their own number, an upstream that reads it, and the means to run a job."""

import base64
import contextlib
import io
import os
import subprocess
import threading
from collections import Counter

import numpy as np
import pyarrow.parquet as pq
from PIL import Image
from robot_datasets import draw_index, read_index
from servers import PATIENCE
from upstreams import MockUpstream, answer, frames

SIZE = (96, 64)


def write_picture(path, number, form=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(draw_index(number, 0, SIZE)).save(path, form)
    return path


def write_photos(folder, count):
    for number in range(count):
        write_picture(folder / f"{number:03}.png", number)
    return folder


def shown(call):
    """The number and the camera in each picture of a call."""
    content = call.body["messages"][-1]["content"]
    urls = [part["image_url"]["url"] for part in content if "image_url" in part] if isinstance(content, list) else []
    files = (io.BytesIO(base64.b64decode(url.partition(",")[2])) for url in urls)
    return [read_index(np.asarray(Image.open(file).convert("RGB"))) for file in files]


def number_of(call):
    """The first picture's number, or None for the text-only request with which a job checks the server's health."""
    return next((number for number, _ in shown(call)), None)


def question_of(call):
    return call.body["messages"][-1]["content"][-1]["text"]


def say(call, text, **extra):
    *events, usage, done = answer(text)
    call.stream(*frames([*events, usage | extra, done]))


def read_numbers(call):
    say(call, " ".join(str(number) for number, _ in shown(call)))


class Job:
    """Runs `ommat label` on one folder of results, against `mock` unless the flags name a model's folder."""

    def __init__(self, program, out):
        self.program, self.out = program, out
        self.mock = MockUpstream(owned_by="ommat")
        self.mock.script = read_numbers

    def command(self, source, *flags):
        defaults = {"--prompt": "Which?", "--out": self.out}
        if "--threads" not in flags:
            defaults["--upstream"] = self.mock.url
        flags += tuple(word for name, value in defaults.items() if name not in flags for word in (name, value))
        return [self.program, "label", source, *map(str, flags)]

    def run(self, source, *flags, code=0, env=None, **options):
        environment = os.environ | (env or {})
        done = subprocess.run(
            self.command(source, *flags), capture_output=True, text=True, env=environment, timeout=PATIENCE, **options
        )
        assert done.returncode == code, done.stderr
        return done

    @contextlib.contextmanager
    def running(self, source, *flags, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(self.command(source, *flags), **pipes | options) as process:
            try:
                yield process
            finally:
                process.kill()

    @contextlib.contextmanager
    def stalled_at(self, number, source, *flags, **options):
        """A job that is waiting for its answer about that picture, with all before it recorded."""
        reached, usual = threading.Event(), self.mock.script

        def stall(call):
            if number_of(call) != number or reached.is_set():
                return usual(call)
            reached.set()
            call.stream(end="open")

        self.mock.script = stall
        with self.running(source, *flags, "--in-flight", 1, **options) as process:
            assert reached.wait(PATIENCE)
            yield process
        self.mock.script = usual

    def table(self):
        return pq.read_table(self.out / "labels.parquet")

    def column(self, name):
        return self.table()[name].to_pylist()

    def answers(self):
        return dict(zip(self.column("id"), self.column("answer"), strict=True))

    def asked(self):
        """How often each picture was asked about since this was last called."""
        with self.mock.lock:
            calls, self.mock.calls = self.mock.calls, []
        return Counter(number for number in map(number_of, calls) if number is not None)

    def assert_whole(self, count):
        """The result for `write_photos`."""
        assert self.table().drop_columns("path").to_pylist() == [
            {
                "id": f"{number:03}.png",
                "answer": str(number),
                "finish_reason": "stop",
                "error": None,
                "answered_by": "model",
            }
            for number in range(count)
        ]
