import numpy as np
import ommat
import pytest
from vectors import clouds, read_vectors


@pytest.fixture(scope="module")
def index(tiny_model, tmp_path_factory):
    photos = tmp_path_factory.mktemp("photos")
    for name, seed in [("a", 0), ("b", 1), ("c", 2), ("d", 1)]:
        clouds(seed).save(photos / f"{name}.png")
    out = tmp_path_factory.mktemp("index")
    return ommat.embed(photos, out=out, model=tiny_model("siglip")), out


def test_a_phrase_ranks_the_items_by_their_cosine(index, tiny_model):
    outcome, out = index
    ids, vectors = read_vectors(out)
    cosines = vectors @ ommat.Embedder(tiny_model("siglip")).texts(["a cat"])[0]
    hits = ommat.search(outcome, "a cat")
    assert [hit.id for hit in hits] == [ids[row] for row in np.argsort(-cosines, kind="stable")]
    assert [hit.score for hit in hits] == pytest.approx(np.sort(cosines)[::-1], abs=2e-4)


def test_pixels_find_their_file(index):
    assert ommat.search(index[1], image=clouds(2), top=1) == [("c.png", pytest.approx(1, abs=2e-4), None)]


def test_duplicates(index):
    assert ommat.duplicates(index[0]) == [["b.png", "d.png"]]


def test_errors_name_the_arguments(index):
    with pytest.raises(ommat.BadInputError, match="either text or image"):
        ommat.search(index[1])
    with pytest.raises(ommat.BadInputError, match=r"^against .* leave it out"):
        ommat.duplicates(index[1], against=index[1])
