"""A job knows its model by its weights."""

import contextlib
import os
import shutil
import sqlite3

import numpy as np
import pytest

ASK = ["--threads", 1, "--choices", "a,b"]


@pytest.fixture
def model(tiny_model, tmp_path):
    return shutil.copytree(tiny_model("vision"), tmp_path / "model")


def retrain(folder):
    """Gives the model other weights, in a file of the same size and time."""
    file = folder / "model.safetensors"
    before, content = file.stat(), bytearray(file.read_bytes())
    start = 8 + int.from_bytes(content[:8], "little")
    np.frombuffer(content, "<u2", offset=start)[1::6] ^= 0x8000  # signs, in 16 or 32 bits
    file.write_bytes(content)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("later", [[], ["--limit", 1], ["--shard", "0/2"], ["--merge"]], ids=str)
def test_other_weights_in_the_same_folder_are_refused(job, photos, model, later):
    source = photos(2)
    job.run(source, "--model", model, *ASK, "--limit", 1)
    retrain(model)
    assert f"--model '{model}' has changed" in job.run(source, "--model", model, *ASK, *later, code=2).stderr


def test_eval_refuses_them_too_and_another_template(ommat, photos, model, tmp_path):
    photos(1)
    (tmp_path / "cases.csv").write_text("image,prompt,expected\nphotos/000.png,Which?,a\n")
    command = ["eval", tmp_path / "cases.csv", "--model", model, *ASK, "--out", tmp_path / "out"]
    ommat(*command)
    retrain(model)
    assert "has changed" in ommat(*command, code=2).stderr
    retrain(model)
    ommat(*command)
    with (model / "chat_template.jinja").open("a") as template:
        template.write("Hm.")
    assert "has changed" in ommat(*command, code=2).stderr


def test_the_same_weights_may_move(job, photos, model, tmp_path):
    source = photos(2)
    job.run(source, "--model", model, *ASK, "--limit", 1)
    moved = shutil.copytree(model, tmp_path / "moved")
    (moved / "README.md").write_text("Moved.")
    job.run(source, "--model", moved, *ASK)
    assert len(job.column("id")) == 2


def test_a_journal_that_knows_only_the_name_resumes_and_learns_the_weights(job, photos, model):
    source = photos(2)
    job.run(source, "--model", model, *ASK, "--limit", 1)
    with contextlib.closing(sqlite3.connect(job.out / "journal.sqlite", isolation_level=None)) as journal:
        assert journal.execute("DELETE FROM settings WHERE name LIKE '--model _%'").rowcount == 2
    job.run(source, "--model", model, *ASK)
    retrain(model)
    assert "has changed" in job.run(source, "--model", model, *ASK, code=2).stderr


def test_a_hub_model_stays_at_its_commit_while_that_is_cached(job, photos, model, tmp_path):
    def publish(commit):
        shutil.copytree(model, cached / "snapshots" / commit)
        (cached / "refs").mkdir(exist_ok=True)
        (cached / "refs" / "main").write_text(commit)

    def run(*flags, out="out", code=0):
        job.out = tmp_path / out
        env = {"HF_HUB_CACHE": str(cached.parent), "HF_HUB_OFFLINE": "1"}
        return job.run(source, "--model", "owner/name", *ASK, *flags, env=env, code=code)

    source, cached, old, new = photos(3), tmp_path / "cache" / "models--owner--name", "a" * 40, "b" * 40
    publish(old)
    run(out="old")
    expected = job.column("probabilities")
    run("--limit", 1)

    retrain(model)
    publish(new)
    run(out="new")
    assert job.column("probabilities")[1] != expected[1]
    run("--limit", 2)
    assert job.column("probabilities") == expected[:2]

    shutil.rmtree(cached / "snapshots" / old)
    assert f"--model owner/name@{old} fetches that" in run(code=2).stderr
