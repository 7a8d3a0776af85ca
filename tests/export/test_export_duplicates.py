"""--drop-duplicates. Only the pixels tell copies from other pictures, so a tiny embedder will do."""

import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from exports import files_in, table_in
from labelling import say
from PIL import Image
from robot_datasets import Spec, write_dataset
from videos import write_video


def still(path):
    return np.asarray(Image.open(path).convert("RGB").resize((192, 128)))


@pytest.fixture
def embedder(tiny_model):
    return "--embedder", tiny_model("siglip")


@pytest.fixture
def source(samples, tmp_path):
    """Three photos. The cat also comes smaller, which is listed first, and the coffee twice."""
    folder = tmp_path / "photos"
    folder.mkdir()
    for name in ("chelsea.png", "coffee.png", "rocket.jpg"):
        shutil.copyfile(samples / "vlm-photos" / name, folder / name)
    shutil.copyfile(folder / "coffee.png", folder / "coffee_again.png")
    Image.open(folder / "chelsea.png").convert("RGB").resize((300, 200)).save(folder / "cat.jpg", quality=90)
    return folder


@pytest.fixture
def labelled(job, source):
    job.mock.script = lambda call: say(call, "photo")
    job.run(source)
    return job.out


def test_the_largest_copy_stays_and_the_embeddings_are_kept(labelled, source, embedder, export, out):
    before = files_in(source)
    done = export(labelled, "folders", "--drop-duplicates", *embedder)
    assert (done.exported, done.left_out) == (3, {"duplicate": 2})
    assert sorted(files_in(out)) == ["photo/chelsea.png", "photo/coffee.png", "photo/rocket.jpg"]
    assert files_in(source) == before and len(pq.read_table(labelled / "embeddings.parquet")) == 5


def test_later_items_are_embedded_too_by_the_folders_own_model(labelled, job, source, embedder, export, out):
    export(labelled, "folders", "--drop-duplicates", *embedder)
    shutil.copyfile(source / "rocket.jpg", source / "a rocket.jpg")
    job.run(source)
    done = export(labelled, "parquet", "--drop-duplicates", to=out.with_name("table"))
    assert (done.exported, done.left_out) == (3, {"duplicate": 3})


def test_a_limited_job_is_embedded_as_far_as_it_reaches(job, source, embedder, export, out):
    job.mock.script = lambda call: say(call, "photo")
    job.run(source, "--limit", 4)
    shutil.copyfile(source / "rocket.jpg", source / "a rocket.jpg")
    assert export(job.out, "folders", "--drop-duplicates", *embedder).left_out == {"duplicate": 2}
    assert len(pq.read_table(job.out / "embeddings.parquet")) == 5


def test_a_videos_still_frames_count_once(job, source, embedder, export, out, tmp_path):
    scenes = [still(source / name) for name in ("coffee.png", "chelsea.png")]
    job.mock.script = lambda call: say(call, "photo")
    job.run(write_video(tmp_path / "slides.mp4", [scenes[0]] * 3 + [scenes[1]] * 3), "--unit", "frame")
    export(job.out, "folders", "--drop-duplicates", *embedder)
    assert sorted(files_in(out)) == ["photo/slides.mp4_0.png", "photo/slides.mp4_3.png"]


def test_a_copy_stands_in_for_one_that_is_not_selected(job, source, embedder, export, out):
    answers = iter(["small", "keep", "other", "keep", "keep"])
    job.mock.script = lambda call: say(call, next(answers))
    job.run(source, "--in-flight", 1)
    done = export(job.out, "folders", "--drop-duplicates", "--only", "small", "--only", "keep", *embedder)
    assert done.left_out == {"other_answer": 1, "duplicate": 1}
    assert sorted(files_in(out)) == ["keep/chelsea.png", "keep/coffee_again.png", "keep/rocket.jpg"]
    assert "1 duplicate had another answer than the copy that stays" in done.stderr


def test_a_persons_answer_wins_among_copies(labelled, embedder, ommat, export, out, tmp_path):
    (tmp_path / "checks.csv").write_text("id,answer\ncat.jpg,cat\n")
    ommat("review", labelled, "--corrections", tmp_path / "checks.csv", "--no-embed")
    export(labelled, "folders", "--drop-duplicates", *embedder)
    assert sorted(files_in(out)) == ["cat/cat.jpg", "photo/coffee.png", "photo/rocket.jpg"]


def test_an_episode_that_was_recorded_twice_goes_once(job, samples, embedder, export, out, tmp_path):
    source = write_dataset(tmp_path / "robot", Spec((4, 4, 4), "v2.1", fps=10))
    for path, name in zip(sorted(source.rglob("*.mp4")), ("coffee.png", "chelsea.png", "coffee.png"), strict=True):
        write_video(path, [still(samples / "vlm-photos" / name)] * 4, fps=10)
    job.mock.script = lambda call: say(call, "yes")
    job.run(source, "--unit", "episode")
    assert export(job.out, "lerobot", "--drop-duplicates", *embedder).left_out == {"duplicate": 1}
    assert [row["source_episode_index"] for row in table_in(out / "meta/episodes")] == [0, 1]


def test_a_zero_shot_job_has_its_embeddings_already(source, tiny_model, ommat, export, out, tmp_path):
    job = tmp_path / "zero-shot"
    ommat("label", source, "--model", tiny_model("siglip"), "--choices", "cat,cup", "--out", job)
    answers = {row["id"]: row["answer"] for row in pq.read_table(job / "labels.parquet").to_pylist()}
    export(job, "parquet", "--drop-duplicates", "--min-probability", 0.5)
    rows = pq.read_table(out / "data").to_pylist()
    assert [(row["id"], ["cat", "cup"][row["label"]], row["answered_by"]) for row in rows] == [
        (name, answers[name], "embedding") for name in ("chelsea.png", "coffee.png", "rocket.jpg")
    ]
