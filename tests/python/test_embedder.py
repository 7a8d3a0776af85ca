"""ommat.Embedder and ommat.embed, against the vectors that scripts/make_embedding_references.py recorded."""

import json
import re
import shutil

import numpy as np
import ommat as package
import pyarrow.parquet as pq
import pytest
from embedding_cases import CASES, SIGLIP2, recorded, vectors_in
from labelling import write_photos
from PIL import Image
from reference_cases import picture_file


@pytest.fixture(scope="module")
def embedder(tiny_model):
    with package.Embedder(tiny_model("siglip"), threads=1) as embedder:
        yield embedder


@pytest.mark.parametrize("precision", ["f32", "fast"])
@pytest.mark.parametrize("name", ["siglip", SIGLIP2])
def test_both_towers_equal_transformers(tiny_model, tmp_path, name, precision):
    pictures, texts = CASES[name]
    with package.Embedder(None if name == SIGLIP2 else tiny_model(name), precision=precision) as embedder:
        files = [picture_file(picture, tmp_path, None) for picture in pictures]
        found = np.concatenate([embedder.images(files), embedder.texts(texts)])
    wanted = np.concatenate([recorded(name, "pictures"), recorded(name, "texts")])
    assert found.dtype == np.float32
    if precision == "f32":
        np.testing.assert_allclose(found, wanted, atol=1e-4)
    assert (found * wanted).sum(1).min() >= 0.995


def test_a_picture_is_the_same_in_any_form_and_batch(embedder, tmp_path):
    file = picture_file("100x61", tmp_path, None)
    [alone] = embedder.images(file)
    array = np.asarray(Image.open(file))
    for form in (str(file), file.read_bytes(), Image.open(file), array, np.stack([array] * 2)):
        np.testing.assert_array_equal(embedder.images(form)[-1], alone)
    many = embedder.images(array if number % 7 == 0 else array[::-1] for number in range(300))
    assert [np.array_equal(vector, alone) for vector in many] == [number % 7 == 0 for number in range(300)]
    assert embedder.images([]).shape == embedder.texts([]).shape == (0, embedder.dimension) == (0, 24)


def test_a_text_cannot_end_itself_early_and_is_never_cut(embedder):
    np.testing.assert_array_equal(embedder.texts("ÉCOLE"), embedder.texts(["x", "école"])[1:])
    assert embedder.texts("x" * 63).shape == (1, 24)
    with pytest.raises(package.ContextExceededError, match="has 65 tokens"):
        embedder.texts("x" * 57 + "<|end|>")


def test_the_text_tower_is_read_only_for_a_text(tiny_model, tmp_path):
    model = shutil.copytree(tiny_model("siglip"), tmp_path / "model")
    config = json.loads((model / "config.json").read_text())
    config["text_config"]["num_hidden_layers"] += 1
    (model / "config.json").write_text(json.dumps(config))
    with package.Embedder(model) as embedder:
        with pytest.raises(package.BadInputError, match=re.escape("text_model.encoder.layers")):
            embedder.texts("a")
        assert embedder.images(np.zeros((5, 5, 3), np.uint8)).shape == (1, 24)


def test_errors_name_the_input_or_the_option(embedder, tmp_path):
    with pytest.raises(package.BadInputError, match=re.escape("images[1]")):
        embedder.images([np.zeros((5, 5), np.uint8), b"no picture"])
    with pytest.raises(TypeError, match="no option 'upstream'"):
        package.Embedder(upstream="http://127.0.0.1:1")
    with pytest.raises(TypeError, match="no option 'choices'"):
        package.embed(tmp_path, out=tmp_path / "out", choices=["a", "b"])


def test_the_job_gives_the_embedders_vectors_and_is_the_command_lines(embedder, ommat, tmp_path):
    photos = write_photos(tmp_path / "photos", 5)
    (photos / "005.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    with pytest.warns(UserWarning, match="1 item failed"):
        result = package.embed(photos, out=tmp_path / "out", embedder=embedder)
    assert (result.items, result.answered, result.failed) == (6, 5, 1)
    np.testing.assert_array_equal(
        vectors_in(pq.read_table(result.path))[:5], embedder.images(sorted(photos.iterdir())[:5])
    )
    assert (
        "5 items embedded" in ommat("embed", photos, "--out", tmp_path / "out", "--model", embedder.name, code=1).stdout
    )


def test_a_list_is_a_source(embedder, tmp_path):
    pictures = [np.full((9, 9, 3), level, np.uint8) for level in (0, 99, 200)]
    table = package.embed(pictures, out=tmp_path, model=embedder).to_arrow()
    np.testing.assert_array_equal(vectors_in(table), embedder.images(pictures))
