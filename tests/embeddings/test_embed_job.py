"""The embedding job, on the tiny SigLIP."""

import contextlib
import json
import os
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from embedding_cases import vectors_in
from labelling import write_photos, write_picture
from PIL import Image
from robot_datasets import Spec, write_dataset
from tiny_models import write_model
from videos import write_video

DIMENSION = 24
VERSION_2 = Path(__file__).parent / "embed-version-2.sql"


@pytest.fixture
def embed(ommat, tiny_model, tmp_path):
    """Runs the job, and gives the process with the `table` that it left."""

    def run(source, *flags, out="out", code=0):
        model = () if "--embedder" in flags else ("--embedder", tiny_model("siglip"))
        done = ommat("embed", source, "--out", tmp_path / out, *model, *flags, code=code)
        file = tmp_path / out / "embeddings.parquet"
        done.table = pq.read_table(file) if file.exists() else None
        return done

    return run


@pytest.fixture
def photos(tmp_path):
    return write_photos(tmp_path / "photos", 9)


def change_journal(out, statement):
    with contextlib.closing(sqlite3.connect(out / "embeddings" / "journal.sqlite")) as journal, journal:
        journal.execute(statement)


def test_the_table_has_a_unit_vector_or_an_error_for_each_item(embed, photos):
    (photos / "004.png").write_bytes((photos / "004.png").read_bytes()[:60])
    (photos / "notes.txt").write_text("no picture")
    done = embed(photos, code=1)
    assert "8 items embedded, 1 failed" in done.stdout and "notes.txt" in done.stderr and "004.png" in done.stderr
    table = done.table
    assert table.column_names == ["id", "embedding", "error"]
    assert table["embedding"].type == pa.list_(pa.float32(), DIMENSION)
    assert table["id"].to_pylist() == [f"{number:03}.png" for number in range(9)]
    assert [error is not None for error in table["error"].to_pylist()] == [number == 4 for number in range(9)]
    vectors = vectors_in(table)
    assert np.isnan(vectors[4]).all()
    np.testing.assert_allclose(np.linalg.norm(np.delete(vectors, 4, 0), axis=1), 1, atol=1e-6)

    write_picture(photos / "004.png", 4)
    assert embed(photos).table.equals(embed(photos, out="afresh").table)


def test_a_job_in_which_every_item_fails_has_a_table_too(embed, tmp_path):
    (tmp_path / "broken.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    assert embed(tmp_path / "broken.png", code=1).table["embedding"].to_pylist() == [[]]


@pytest.mark.parametrize("precision", ["fast", "f32"])
def test_a_vector_does_not_depend_on_batches_or_threads(embed, photos, precision):
    alone = embed(photos, "--precision", precision, "--in-flight", 1, "--threads", 1, out="alone").table
    assert embed(photos, "--precision", precision, "--in-flight", 9, "--threads", 3).table.equals(alone)
    assert len(np.unique(vectors_in(alone), axis=0)) == 9


def test_only_what_is_missing_is_embedded_again(embed, photos, tmp_path):
    whole = vectors_in(embed(photos, out="whole").table)
    embed(photos, "--limit", 5)
    change_journal(tmp_path / "out", "UPDATE results SET result = (SELECT result FROM results WHERE item = '000.png')")
    np.testing.assert_array_equal(vectors_in(embed(photos).table), whole[[0, 0, 0, 0, 0, 5, 6, 7, 8]])


def test_shards_give_the_same_table(embed, tmp_path):
    dataset = write_dataset(tmp_path / "dataset", Spec(lengths=(3, 2, 4)))
    alone = embed(dataset, out="alone").table
    assert alone.column_names[:6] == ["id", "index", "episode_index", "frame_index", "timestamp", "camera"]
    first = embed(dataset, "--shard", "0/2")
    assert first.table is None and "waits for 1 more shard" in first.stdout
    assert "shard 1/2" in embed(dataset, "--merge", code=1).stderr
    assert embed(dataset, "--shard", "1/2").table.equals(alone)
    assert embed(dataset, "--unit", "episode", out="episodes").table["episode_index"].to_pylist() == [0, 1, 2]


def test_a_video_is_the_mean_of_its_frames(embed, tmp_path):
    write_video(tmp_path / "walk.mp4", 6, fps=2)
    frames = vectors_in(embed(tmp_path / "walk.mp4", "--every", 1, out="frames").table)
    timed = embed(tmp_path / "walk.mp4", "--every", "1s", out="timed").table
    assert timed["timestamp"].to_pylist() == [0, 1, 2]
    np.testing.assert_array_equal(vectors_in(timed), frames[::2])
    for flags, taken in [((), range(6)), (("--max-frames", 2), [1, 4]), (("--start", 2), [4, 5])]:
        total = frames[list(taken)].sum(0)
        whole = vectors_in(embed(tmp_path / "walk.mp4", *flags, out=f"whole{flags[:1]}").table)
        np.testing.assert_allclose(whole, [total / np.linalg.norm(total)], atol=1e-6)


def test_fast_decodes_a_large_jpeg_at_a_fraction_of_its_size(embed, root, tmp_path):
    """The model takes 44 pixels, so each side keeps 264. Pillow's draft mode is the same reduction."""
    scene = Image.open(root / "docs" / "example.png").convert("RGB")
    turned = Image.Exif()
    turned[0x0112] = 6
    for name in ("jpeg", "reduced"):
        (tmp_path / name).mkdir()
    for size, reduction in [((526, 600), 1), ((600, 529), 1), ((528, 600), 2), ((1058, 1100), 2), ((2112, 2120), 8)]:
        file = tmp_path / "jpeg" / f"{size}.jpg"
        scene.resize(size).save(file, exif=turned)
        small = Image.open(file)
        small.draft("RGB", (size[0] // reduction, size[1] // reduction))
        small.transpose(Image.Transpose.ROTATE_270).save(tmp_path / "reduced" / f"{size}.png", exif=b"")
    fast = vectors_in(embed(tmp_path / "jpeg").table)
    np.testing.assert_array_equal(fast, vectors_in(embed(tmp_path / "reduced", out="png").table))


def test_int8_keeps_a_blank_picture_close_to_float32(ommat, real_models, tmp_path):
    """It is the hardest kind for the format that VNNI and AMX use."""
    Image.new("RGB", (99, 99), "white").save(tmp_path / "white.png")
    vectors = []
    for precision, env in [("f32", {}), ("fast", {"OMMAT_KERNELS": "amx-emulated"})]:
        ommat("embed", tmp_path / "white.png", "--precision", precision, "--out", tmp_path / precision, env=env)
        vectors.extend(vectors_in(pq.read_table(tmp_path / precision / "embeddings.parquet")))
    assert vectors[0] @ vectors[1] > 0.999


def test_vectors_of_two_models_are_never_mixed(embed, photos, tmp_path):
    model = write_model(tmp_path / "model", "siglip")
    first = embed(photos, "--embedder", model).table
    footer = pq.read_metadata(tmp_path / "out" / "embeddings.parquet").metadata
    assert json.loads(footer[b"ommat.settings"])["--embedder"] == str(model) and footer[b"ommat.unfinished"] == b"0"
    assert "--precision was 'fast'" in embed(photos, "--embedder", model, "--precision", "f32", code=2).stderr
    assert embed(photos, "--embedder", shutil.copytree(model, tmp_path / "moved")).table.equals(first)
    write_model(model, "siglip", "BF16")
    assert "--embedder" in embed(photos, "--embedder", model, code=2).stderr


def test_a_labelling_job_can_share_the_folder(embed, ommat, tiny_model, tmp_path):
    photos = write_photos(tmp_path / "photos", 2)
    first = embed(photos).table
    flags = ["--prompt", "What?", "--max-tokens", 1, "--model", tiny_model("vision"), "--out", tmp_path / "out"]
    ommat("label", photos, *flags)
    assert pq.read_table(tmp_path / "out" / "labels.parquet")["id"] == first["id"]
    assert embed(photos).table.equals(first)


def test_each_kind_of_model_is_refused_in_the_others_place(embed, ommat, tiny_model, photos):
    assert "embeddings need a model of type siglip" in embed(photos, "--embedder", tiny_model("vision"), code=2).stderr
    assert "embedding model" in ommat("generate", "--model", tiny_model("siglip"), "Hello", code=2).stderr
    assert embed(photos, "--model", tiny_model("siglip"), "--embedder", "other", code=2).table is None


def test_a_stored_journal_gives_its_table_without_the_model(ommat, tmp_path):
    source = write_picture(tmp_path / "photos" / "0.bmp", 0).parent
    os.utime(source / "0.bmp", (1_700_000_000, 1_700_000_000))
    (tmp_path / "out" / "embeddings").mkdir(parents=True)
    with contextlib.closing(sqlite3.connect(tmp_path / "out" / "embeddings" / "journal.sqlite")) as journal:
        journal.executescript(VERSION_2.read_text().replace("/data/photos", str(source)))
    ommat(
        "embed", source, "--out", tmp_path / "out", env={"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "none")}
    )
    rows = pq.read_table(tmp_path / "out" / "embeddings.parquet").to_pylist()
    assert rows == [{"id": "0.bmp", "embedding": [0.5, -0.5, 0.5, 0.5], "error": None}]
