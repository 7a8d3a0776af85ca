"""Class folders and image datasets."""

import io
import json
import os

import numpy as np
import pyarrow.parquet as pq
import pytest
from exports import answering, choosing, files_in, packets_in
from labelling import SIZE, number_of, read_numbers, write_picture
from PIL import Image
from published import write_folder, write_shard, write_tar, write_zip
from robot_datasets import Camera, Spec, draw_index, read_index, write_dataset
from videos import read_video, write_video

ANIMALS = ["dog", "cat", "owl"]


def number_in(file):
    return read_index(np.asarray(Image.open(io.BytesIO(file)).convert("RGB")))[0]


def numbers_in(folder):
    return {path: number_in(file) for path, file in files_in(folder).items() if path != "classes.json"}


@pytest.fixture
def animals(job, photos):
    """Six pictures of dogs and cats in turn, of which the later are the likelier."""
    job.mock.script = choosing(ANIMALS, lambda number: ANIMALS[number % 2], lambda number: 0.5 + number / 16)
    job.run(source := photos(6), "--choices", ",".join(ANIMALS))
    return source


def test_folders_hold_the_files_as_they_are(job, animals, ommat, out):
    done = ommat("export", job.out, "--to", out, "--format", "folders")
    assert (done.stdout, done.stderr) == (f"6 items exported in 2 class folders: {out}\n", "")
    assert files_in(out) == {f"{ANIMALS[int(name[:3]) % 2]}/{name}": file for name, file in files_in(animals).items()}
    assert sorted(os.listdir(out)) == ["cat", "dog"]


def test_parquet_has_the_features_of_an_image_dataset(job, animals, export, out):
    export(job.out, "parquet", "--only", "cat")
    assert list(files_in(out)) == ["data/train-00000-of-00001.parquet"]
    table = pq.read_table(out / "data")
    assert json.loads(table.schema.metadata[b"huggingface"])["info"]["features"] == {
        "image": {"_type": "Image"},
        "label": {"names": ANIMALS, "_type": "ClassLabel"},
    }
    assert [(row["image"], row["label"], row["id"], row["probability"]) for row in table.to_pylist()] == [
        ({"bytes": (animals / f"00{n}.png").read_bytes(), "path": f"00{n}.png"}, 1, f"00{n}.png", 0.5 + n / 16)
        for n in (1, 3, 5)
    ]
    assert not {"path", "error"} & {*table.column_names}


@pytest.mark.parametrize(
    ("flags", "numbers", "left_out"),
    [
        (["--only", "CAT"], [1, 3, 5], {"other_answer": 3}),
        (["--only", "cat, dog"], [0, 1, 2, 3, 4, 5], {}),
        (["--min-probability", 0.625], [2, 3, 4, 5], {"low_probability": 2}),
        (["--only", "dog", "--only", "owl", "--min-probability", 0.7], [4], {"other_answer": 3, "low_probability": 2}),
    ],
)
def test_selections_are_counted(flags, numbers, left_out, job, animals, export, out):
    done = export(job.out, "folders", *flags)
    assert (sorted(numbers_in(out).values()), done.left_out) == (numbers, left_out)
    assert done.stderr.count("left out") == len(left_out)


def test_a_selection_that_cannot_be_met_is_an_error(job, animals, export, out):
    assert (
        "not among the job's choices; give some of dog, cat"
        in export(job.out, "folders", "--only", "cow", code=2).stderr
    )
    assert "nothing to export: left out 6 items" in export(job.out, "parquet", "--only", "owl", code=2).stderr
    assert "is no LeRobot dataset" in export(job.out, "lerobot", code=2).stderr
    assert "is no LeRobot dataset" in export(job.out, "folders", "--episodes", 0, code=2).stderr
    assert "holds no labelling job" in export(animals, "folders", code=2).stderr
    assert list(out.parent.iterdir()) == []


def test_answers_stay_text_in_paths(job, photos, export, out):
    answers = [
        "../up",
        "..",
        ".",
        "/root",
        "a/b",
        "a_b",
        "a\\b",
        "Cat",
        "cat",
        "é",
        "e\u0301",
        "NUL.txt",
        "x\ny",
        "it.",
    ]
    answers += ["猫" * 300 + "1", "猫" * 300 + "2", "classes.json", "a\0b", ""]
    job.mock.script = answering(answers.__getitem__)
    job.run(photos(len(answers)))
    assert "no probabilities" in export(job.out, "folders", "--min-probability", 0.5, code=2).stderr
    done = export(job.out, "folders")
    assert done.left_out == {"empty_answer": 1} and "classes.json" in done.stderr
    classes = json.loads((out / "classes.json").read_text())
    assert {number: classes[os.path.dirname(path)] for path, number in numbers_in(out).items()} == dict(
        enumerate(answers[:-1])
    )
    assert len({name.casefold() for name in classes}) == len(classes) and classes["a_b"] == "a_b"
    assert all(len(name.encode()) < 255 and name.isprintable() and name.strip(". ") == name for name in classes)
    assert os.listdir(out.parent) == ["out"]


def test_files_of_one_name_all_arrive_with_a_true_suffix(job, export, out, tmp_path):
    names = ["a/x.png", "b/x.png", "c/X.PNG", "b_x.png", "jpeg.png", "bare", "old.gif", "x" * 250 + ".png"]
    for number, name in enumerate(names):
        write_picture(tmp_path / "photos" / name, number, {"jpeg.png": "JPEG", "bare": "PNG"}.get(name))
    (tmp_path / "list.csv").write_text("\n".join(["path", *(f"photos/{name}" for name in [*names, *names[:1] * 2])]))
    job.mock.script = answering(lambda number: "all")
    job.run(tmp_path / "list.csv")
    assert "turned 1 file into PNG" in export(job.out, "folders").stderr
    assert sorted(numbers_in(out).values()) == [0, 0, *range(len(names))]
    assert len({path.lower() for path in numbers_in(out)}) == len(names) + 2
    for path in out.glob("all/*"):
        assert Image.open(path).format == Image.registered_extensions()[path.suffix.lower()] != "GIF"


PUBLISHED = {
    "shards": lambda at: [write_shard(at / f"train-0000{n}-of-00002.parquet", [n], note=["ab"[n]]) for n in (0, 1)],
    "webdataset": lambda at: [
        write_tar(at / f"00000{n}.tar", {"x.png": n, "x.json": f'{{"note": "{"ab"[n]}"}}'}) for n in (0, 1)
    ],
    "zip": lambda at: write_zip(
        at / "all.zip", {"0.png": 0, "1.png": 1, "metadata.csv": "file_name,note\n0.png,a\n1.png,b"}
    ),
    "metadata": lambda at: write_folder(
        at, {"0.png": 0, "1.png": 1, "metadata.csv": "file_name,note\n0.png,a\n1.png,b"}
    ),
}


@pytest.mark.parametrize("layout", PUBLISHED)
def test_published_datasets_keep_their_columns(layout, job, export, out, tmp_path):
    PUBLISHED[layout](tmp_path / "source")
    job.mock.script = choosing(ANIMALS, ANIMALS.__getitem__)
    job.run(tmp_path / "source", "--prompt", "Which is {note}?", "--choices", ",".join(ANIMALS))
    export(job.out, "parquet")
    rows = pq.read_table(out / "data").to_pylist()
    assert [(number_in(row["image"]["bytes"]), row["label"], row["note"]) for row in rows] == [(0, 0, "a"), (1, 1, "b")]
    assert ("other_label" in rows[0]) == (layout == "shards")


def test_results_and_exports_lead_to_further_jobs(job, animals, export, out, tmp_path):
    export(job.out, "parquet")
    for name, source in {"results": job.out / "labels.parquet", "export": out}.items():
        job.out = tmp_path / name
        job.run(source, "--choices", ",".join(ANIMALS))
        export(job.out, "folders", to=out.with_name(name))
        found = [(number, os.path.dirname(path)) for path, number in numbers_in(out.with_name(name)).items()]
        assert sorted(found) == [(number, ANIMALS[number % 2]) for number in range(6)]


def test_a_persons_answer_wins_and_is_certain(job, animals, ommat, export, out, tmp_path):
    (tmp_path / "checks.csv").write_text("id,answer\n000.png,owl\n")
    ommat("review", job.out, "--corrections", tmp_path / "checks.csv", "--no-embed")
    export(job.out, "folders", "--min-probability", 0.8)
    assert numbers_in(out) == {"owl/000.png": 0, "cat/005.png": 5}


@pytest.mark.parametrize("form", ["folders", "parquet"])
def test_what_changed_or_has_no_answer_is_left_out_aloud(form, job, photos, export, out):
    source = photos(5)
    job.mock.script = lambda call: call.refuse(400) if number_of(call) == 3 else read_numbers(call)
    job.run(source, code=1)
    write_picture(source / "001.png", 99)
    os.utime(source / "001.png", (1, 1))
    (source / "002.png").unlink()
    labels = (job.out / "labels.parquet").read_bytes()
    done = export(job.out, form, code=1)
    assert (done.exported, done.left_out) == (2, {"failed": 1, "changed": 1, "missing": 1})
    assert "1 item that changed after the job answered" in done.stderr and "001.png" in done.stderr
    assert (job.out / "labels.parquet").read_bytes() == labels

    job.mock.script = read_numbers
    job.run(source, "--retry-failed")
    assert export(job.out, form, to=out.with_name("again")).exported == 4


def test_an_unfinished_job_gives_what_it_has(job, photos, export):
    with job.stalled_at(2, photos(5)):
        assert "is using it" in export(job.out, "folders", code=2).stderr
    done = export(job.out, "folders")
    assert (done.exported, done.left_out) == (2, {"pending": 3})


def test_a_videos_frames_become_pictures_and_a_whole_video_stays_one(job, export, out, tmp_path):
    video = write_video(tmp_path / "walk.mp4", [draw_index(number, 0, SIZE) for number in range(9)])
    job.run(video, "--every", 4)
    export(job.out, "folders")
    assert numbers_in(out) == {f"{number}/walk.mp4_{number}.png": number for number in (0, 4, 8)}
    export(job.out, "parquet", to=out.with_name("table"))
    rows = pq.read_table(out.with_name("table") / "data").to_pylist()
    assert [(number_in(row["image"]["bytes"]), row["timestamp"]) for row in rows] == [(0, 0), (4, 0.4), (8, 0.8)]

    job.out, job.mock.script = tmp_path / "whole", answering(lambda number: "walk")
    job.run(video)
    assert "1 item without a picture" in export(job.out, "parquet", to=out.with_name("none"), code=2).stderr
    export(job.out, "folders", to=out.with_name("videos"))
    assert files_in(out.with_name("videos")) == {"walk/walk.mp4": video.read_bytes()}


def test_frames_by_time_go_without_those_that_only_narrowed_a_span(job, export, out, tmp_path):
    (tmp_path / "clips").mkdir()
    for name, first in (("a.mp4", 0), ("b.mp4", 8)):
        write_video(tmp_path / "clips" / name, [draw_index(first + n, 0, SIZE) for n in range(8)], fps=1)
    job.mock.script = choosing(ANIMALS, lambda number: "dog" if number < 3 else "cat")
    job.run(tmp_path / "clips", "--every", "4s", "--choices", ",".join(ANIMALS))
    assert export(job.out, "folders").left_out == {}
    assert numbers_in(out) == {"dog/a.mp4_0.png": 0, "cat/a.mp4_4.png": 4, "cat/b.mp4_0.png": 8, "cat/b.mp4_4.png": 12}


def test_a_datasets_frames_and_episodes_go_into_folders(job, export, out, tmp_path):
    spec = Spec((4, 4), cameras=[Camera("top", gop=50, one_take=True), Camera("hand", codec="jpeg")])
    source = write_dataset(tmp_path / "source", spec)
    job.run(source, "--every", 3)
    assert export(job.out, "folders", "--episodes", 1).left_out == {"not_chosen": 4}
    assert numbers_in(out) == {"4/1_0_top.png": 4, "4/1_0_hand.jpg": 4, "7/1_3_top.png": 7, "7/1_3_hand.jpg": 7}

    job.out, job.mock.script = tmp_path / "episodes", answering(lambda number: "any")
    job.run(source, "--unit", "episode", "--camera", "top")
    export(job.out, "folders", to=(clips := out.with_name("clips")))
    for episode in (0, 1):
        frames, _ = read_video(clips / f"any/{episode}_top.mp4")
        assert [read_index(frame)[0] for frame in frames] == [4 * episode + row for row in range(4)]
    assert packets_in([clips / "any/0_top.mp4"]) == packets_in(source.rglob("*.mp4"))[:4]
