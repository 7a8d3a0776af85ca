"""An export is whole or absent, and touches nothing else."""

import contextlib
import os
import resource
import signal
import subprocess
import threading

import pytest
from exports import files_in, read_lerobot
from file_servers import RangeServer
from robot_datasets import Spec, write_dataset
from servers import PATIENCE


@pytest.fixture
def source(tmp_path):
    return write_dataset(tmp_path / "source", Spec(version="v2.1"))


@pytest.fixture
def stalled(build, source, out):
    """An export that has written two episodes, and waits for the rows of the third."""
    reached, released = threading.Event(), threading.Event()

    def stall(exchange):
        if exchange.seen.path.endswith("episode_000002.parquet"):
            reached.set()
            released.wait(PATIENCE)

    with RangeServer(source) as server, contextlib.ExitStack() as stack:
        server.intercept = stall
        command = [build / "ommat", "export", server.url, "--to", out, "--format", "lerobot"]
        process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        stack.callback(process.kill)
        stack.callback(released.set)
        assert reached.wait(PATIENCE) and files_in(out.parent) and not out.exists()
        yield process


def test_ctrl_c_leaves_nothing(stalled, out):
    stalled.send_signal(signal.SIGINT)
    assert stalled.wait(PATIENCE) == 130
    assert os.listdir(out.parent) == []


def test_a_second_export_is_refused_and_clears_up_after_a_kill(stalled, source, export, out):
    assert "another export is writing it" in export(source, "lerobot", code=2).stderr
    stalled.kill()
    stalled.wait(PATIENCE)
    assert not out.exists()
    export(source, "lerobot", "--episodes", 1)
    assert os.listdir(out.parent) == ["out"] and len(read_lerobot(out)) == 7


@pytest.mark.parametrize(
    ("form", "free_bytes"), [("lerobot", 1000), ("lerobot", 20_000), ("parquet", 100_000), ("folders", 100_000)]
)
def test_a_full_disk_leaves_nothing(form, free_bytes, source, job, photos, export, out):
    if form != "lerobot":
        with (photos(1) / "000.png").open("ab") as picture:
            picture.write(os.urandom(200_000))
        job.run(picture.name)
        source = job.out
    done = export(source, form, code=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (free_bytes,) * 2))
    assert "cannot write it: File too large" in done.stderr
    assert os.listdir(out.parent) == []


def test_nothing_is_written_into_the_source(source, job, photos, export, tmp_path):
    job.run(folder := photos(1))
    (tmp_path / "link").symlink_to(source)
    before = files_in(source), files_in(folder)
    for to in (source, source / "new" / "out", tmp_path / "link" / "out", folder / ".." / "source" / "out"):
        assert "never written to" in export(source, "lerobot", to=to, code=2).stderr
    assert "never written to" in export(job.out, "folders", to=folder / "sorted", code=2).stderr
    assert (files_in(source), files_in(folder)) == before and not (source / "new").exists()


def test_only_an_empty_folder_is_replaced(source, export, out):
    out.mkdir(parents=True)
    assert "working folder" in export(source, "lerobot", to=".", cwd=out, code=2).stderr
    export(source, "lerobot", to=f"{out}/")
    before = files_in(out)
    for to in (out, out / "meta/info.json"):
        assert "is there already" in export(source, "lerobot", "--episodes", 0, to=to, code=2).stderr
    assert "on this machine" in export(source, "lerobot", to="s3://bucket/out", code=2).stderr
    assert files_in(out) == before


def test_a_cameras_key_cannot_lead_out_of_the_export(source, export, out):
    info = source / "meta/info.json"
    text = info.read_text().replace("{video_key}", "observation.images.top")
    info.write_text(text.replace('"observation.images.top"', '"../../escaped"'))
    assert "cannot name a folder" in export(source, "lerobot", code=2).stderr
    assert os.listdir(out.parent) == []
