import json
import os
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tiny_models import write_model
from vectors import clouds, read_vectors, unit, write_vectors
from videos import write_video


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for seed in range(12):
        clouds(seed).save(folder / f"фото {seed:02}.png")
    return folder


@pytest.fixture(scope="module")
def index(embed, photos, tmp_path_factory):
    return embed(photos, tmp_path_factory.mktemp("index"))


def test_a_picture_ranks_the_items_as_numpy_does(answer, photos, index):
    ids, vectors = read_vectors(index)
    cosines = vectors @ vectors[3]
    hits = answer("search", index, "--image", photos / ids[3], "--top", 5)
    assert [hit["id"] for hit in hits] == [ids[row] for row in np.argsort(-cosines)[:5]]
    assert [hit["score"] for hit in hits] == pytest.approx(np.sort(cosines)[::-1][:5], abs=2e-4)
    assert set(hits[0]) == {"id", "score"}


def test_the_text_lists_ten_ids_as_they_are(ommat, photos, index):
    lines = ommat("search", index, "--image", photos / "фото 07.png").stdout.splitlines()
    assert len(lines) == 10
    assert lines[0].split(maxsplit=1) == ["1.0000", "фото 07.png"]


def test_a_frame_has_its_time(ommat, answer, embed, tmp_path):
    write_video(tmp_path / "walk.mp4", 140, fps=2)
    index = embed(tmp_path / "walk.mp4", tmp_path / "index", "--every", 130)
    assert sorted(hit["timestamp"] for hit in answer("search", index, "a cat")) == [0, 65]
    assert "at 1:05" in ommat("search", index, "a cat").stdout


def test_a_changed_file_is_indexed_again(answer, photos, index, tiny_model, tmp_path):
    _, vectors = read_vectors(index)
    search = ["search", tmp_path, "--image", photos / "фото 00.png", "--model", tiny_model("siglip"), "--top", 1]
    for shift in (0, 5):
        write_vectors(tmp_path, np.roll(unit(vectors), shift, axis=0))
        os.utime(tmp_path / "embeddings.parquet", (shift, shift))
        assert answer(*search)[0]["id"] == str(shift)
    cache = tmp_path / "embeddings" / "search.index"
    cache.write_bytes(cache.read_bytes()[:100])
    assert answer(*search)[0]["id"] == "5"


def test_items_without_a_vector_are_counted(ommat, embed, photos, tmp_path):
    source = shutil.copytree(photos, tmp_path / "photos")
    (source / "broken.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    done = ommat("search", embed(source, tmp_path / "index", code=1), "a cat", "--top", 99, "--json")
    assert len(json.loads(done.stdout)) == 12
    assert "1 of its 13 items" in done.stderr


def test_the_model_may_move_but_not_change(ommat, answer, photos, tmp_path):
    model = write_model(tmp_path / "model", "siglip")
    ommat("embed", photos, "--out", tmp_path / "index", "--model", model)
    before = answer("search", tmp_path / "index", "a cat")
    moved = model.rename(tmp_path / "moved")
    assert answer("search", tmp_path / "index", "a cat", "--model", moved) == before
    write_model(model, "siglip", dtype="BF16")
    assert "another model" in ommat("search", tmp_path / "index", "a cat", code=2).stderr


def test_mistakes_are_named(ommat, index, tiny_model, tmp_path):
    def error(*arguments):
        return ommat("search", *arguments, code=2).stderr

    assert "either a phrase or --image" in error(index)
    assert "is empty" in error(index, " ")
    assert "has no embeddings.parquet" in error(tmp_path, "a cat")
    foreign = [tmp_path, "a cat", "--model", tiny_model("siglip")]
    write_vectors(tmp_path, unit(np.ones((2, 7))))
    assert "have 7 dimensions" in error(*foreign)
    write_vectors(tmp_path, np.full((2, 24), np.nan, np.float32))
    assert "not finite" in error(*foreign)
    pq.write_table(pa.table({"id": ["a"], "vector": [[1.0]]}), tmp_path / "embeddings.parquet")
    assert "a column 'embedding'" in error(*foreign)
    (tmp_path / "embeddings.parquet").write_bytes((index / "embeddings.parquet").read_bytes()[:-20])
    assert "damaged or cut short" in error(*foreign)
