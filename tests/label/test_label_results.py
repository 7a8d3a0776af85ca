"""What a job's results keep of its source, and results as the next job's source."""

import json
import os
import shutil
import tarfile
import zipfile
from pathlib import Path
from urllib.parse import unquote_to_bytes

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from labelling import SIZE, question_of, say, shown
from published import picture, stored, write_folder, write_shard, write_tar, write_zip
from robot_datasets import Spec, draw_index, write_dataset
from videos import write_video


def test_a_tables_other_columns_are_kept_with_their_types(job, tmp_path):
    write_folder(tmp_path, {"a/0.png": 0})
    own = {"count": [2**60 + 1, None], "mass": [0.1, float("inf")], "sold": [True, False], "note": ["=1+1", None]}
    clashing = {"ID": ["007", "008"], "answer": ["x", "y"], "source_answer": ["z", ""], "probability_2": [1.0, 0.5]}
    others = {"image": ["a/0.png", "gone.png"], "tags": [["a", "b"], []], "vector": [b"\0\1"] * 2}
    pq.write_table(pa.table(own | clashing | others), tmp_path / "rows.parquet")
    done = job.run("rows.parquet", "--export", "csv,jsonl", cwd=tmp_path, code=1)
    table = job.table()
    assert table.select(list(own)).equals(pa.table(own))
    renamed = ["source_ID", "source_answer", "source_source_answer", "source_probability_2"]
    assert table.column_names[-10:] == ["path", *own, *renamed, "tags"]
    assert [job.column(name) for name in renamed] == list(clashing.values())
    assert job.answers() == {"a/0.png": "0", "gone.png": None}
    assert job.column("path") == [str(tmp_path / name) for name in others["image"]]
    assert json.loads((job.out / "labels.jsonl").read_text().splitlines()[0])["tags"] == ["a", "b"]
    assert '"\'=1+1"' in (job.out / "labels.csv").read_text()
    assert "leave out the other columns of bytes: vector" in done.stderr


def test_a_changed_cell_that_no_prompt_uses_costs_nothing(job, tmp_path):
    for note in ("old", "new"):
        write_folder(
            tmp_path, {"rows.csv": f"image,note,size\n0.png,{note},\n"} | ({"0.png": 0} if note == "old" else {})
        )
        job.run(tmp_path / "rows.csv", "--prompt", "{size}?")
        assert (job.column("note"), job.column("size")) == ([note], [None])
    assert job.asked() == {0: 1}


def test_shards_with_other_columns_are_told_of(job, tmp_path):
    write_shard(tmp_path / "set/0000.parquet", [0], n=[1])
    write_shard(tmp_path / "set/0001.parquet", [1], n=["one"])
    assert "keep only the values that fit those (1: 0001.parquet)" in job.run(tmp_path / "set").stderr
    assert job.column("n") == [1, None]


def content_at(path):
    """Opens a path as the manual describes it."""
    if path.startswith(("zip://", "tar://")):
        member, archive = path[6:].split("::")
        with zipfile.ZipFile(archive) if path.startswith("zip") else tarfile.open(archive) as opened:
            return opened.read(member) if path.startswith("zip") else opened.extractfile(member).read()
    if "#row=" in path:
        table, place = path.split("#row=")
        row, column = place.split("&column=")
        return pq.read_table(table)[column][int(row)].as_py()["bytes"]
    return Path(os.fsdecode(unquote_to_bytes(path[7:])) if path.startswith("file://") else path).read_bytes()


FILES = {"a b/0.png": 0, "é#1.png": 1}
PICTURES = {
    "folder": lambda at: write_folder(at / "set", FILES),
    "not UTF-8": lambda at: write_folder(at / "set", {"0.png": 0, os.fsdecode(b"\xe9.png"): 1}),
    "table": lambda at: write_folder(at, FILES | {"t/rows.csv": "image\n../a b/0.png\n..\\é#1.png"}) / "t/rows.csv",
    "zip": lambda at: write_zip(at / "set.zip", FILES),
    "webdataset": lambda at: write_tar(at / "set.tar", {"0.png": 0, "0.cls": "a", "1.png": 1, "1.cls": "b"}),
    "parquet": lambda at: write_shard(at / "set.parquet", [0, 1]),
    "shards": lambda at: [write_shard(at / f"set/{n:05}.parquet", [n]) for n in range(2)][0].parent,
}


def run_again(job, source, out):
    """Asks about earlier results, and checks that each item keeps its id and shows the same pictures."""
    first = job.answers()
    job.mock.script = lambda call: say(call, f"{sorted(shown(call))} {question_of(call)}")
    job.out = job.out.with_name(out)
    job.run(source, "--prompt", "{answer}")
    assert job.column("id") == list(first) and job.column("source_answer") == list(first.values())
    return [
        answer.removesuffix(f" {before}") for answer, before in zip(job.column("answer"), first.values(), strict=True)
    ]


@pytest.mark.parametrize("kind", PICTURES)
def test_the_path_opens_and_the_results_are_a_source(job, tmp_path, kind):
    job.run(PICTURES[kind](tmp_path).relative_to(tmp_path), cwd=tmp_path)
    paths = job.column("path")
    assert list(map(content_at, paths)) == [picture(0), picture(1)]
    moved = shutil.copy(job.out / "labels.parquet", tmp_path / "moved.parquet")
    assert run_again(job, moved, "second") == ["[(0, 0)]", "[(1, 0)]"] and job.column("path") == paths


@pytest.mark.parametrize("name", ["labels.csv", "labels.jsonl", "."])
def test_exports_and_the_jobs_folder_are_sources_too(job, tmp_path, name):
    write_folder(
        tmp_path, {"0.png": 0, "1.png": 1, "rows.jsonl": '{"images": ["0.png", "1.png"]}\n{"images": ["1.png"]}'}
    )
    job.run(tmp_path / "rows.jsonl", "--export", "csv,jsonl")
    assert json.loads(job.column("path")[0]) == [str(tmp_path / "0.png"), str(tmp_path / "1.png")]
    assert run_again(job, job.out / name, "second") == ["[(0, 0), (1, 0)]", "[(1, 0)]"]


def test_a_row_of_stored_pictures_leads_to_them_all(job, tmp_path):
    pq.write_table(pa.table({"images": [[stored(3), stored(4)]]}), tmp_path / "rows.parquet")
    job.run(tmp_path / "rows.parquet")
    assert run_again(job, job.out / "labels.parquet", "second") == ["[(3, 0), (4, 0)]"]


def write_clip(folder):
    return write_video(folder / "clip.mp4", [draw_index(n, 0, SIZE) for n in range(9)], fps=10, size=SIZE)


def write_zipped_clip(folder):
    return write_zip(folder / "clips.zip", {"a/clip.mp4": write_clip(folder).read_bytes()})


def write_robot(folder):
    write_dataset(folder / "robot", Spec(lengths=(5, 4)))
    return folder / "robot"


@pytest.mark.parametrize(
    ("write", "flags"),
    [
        (write_clip, ["--every", 4]),
        (write_zipped_clip, ["--every", "0.4s"]),
        (write_robot, ["--every", 4]),
        (write_robot, ["--unit", "episode"]),
    ],
)
def test_frames_and_episodes_are_found_again_by_every_later_job(job, tmp_path, write, flags):
    job.mock.script = lambda call: say(call, str(sorted(shown(call))))
    source = write(tmp_path)
    job.run(source, *flags)
    seen = job.column("answer")
    assert len(set(seen)) == len(seen) > 1 and {path.split("::")[-1] for path in job.column("path")} == {str(source)}
    for out in ("second", "third"):
        assert run_again(job, job.out / "labels.parquet", out) == seen


def test_a_repeated_frame_stays_a_frame(job, tmp_path):
    job.run(write_clip(tmp_path), "--every", 4)
    pq.write_table(pa.concat_tables([job.table().slice(1, 1)] * 2), tmp_path / "twice.parquet")
    job.out = tmp_path / "second"
    job.run(tmp_path / "twice.parquet")
    assert job.column("id") == ["clip.mp4/4", "clip.mp4/4#2"]
    assert run_again(job, job.out / "labels.parquet", "third") == ["[(4, 0)]"] * 2


def test_version_1_of_a_table_saved_by_python(job, photos, tmp_path):
    metadata = {"ommat.version": "1", "ommat.paths_start_at": str(photos(2))}
    pq.write_table(
        pa.table({"image": [{"bytes": None, "path": "001.png"}]}, metadata=metadata), tmp_path / "source.parquet"
    )
    job.run(tmp_path / "source.parquet")
    assert job.answers() == {"001.png": "1"}
