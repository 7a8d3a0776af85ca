"""The tiny model's vectors mean little, so these tests lower the threshold and leave the choice to the pixels."""

import json
import shutil

import numpy as np
import pytest
from embedding_cases import SIGLIP2
from PIL import Image, ImageDraw
from vectors import clouds, unit, write_vectors

ANY_COSINE = ("--threshold", -1)


def save_copies(picture, folder, stem):
    width, height = picture.size
    picture.resize((width // 2, height // 2), Image.Resampling.LANCZOS).save(folder / f"{stem}-half.png")
    picture.save(folder / f"{stem}-lossy.jpg", quality=40)
    picture.crop((width // 20, height // 16, width - width // 25, height)).save(folder / f"{stem}-trimmed.png")
    return [f"{stem}-half.png", f"{stem}-lossy.jpg", f"{stem}-trimmed.png"]


@pytest.fixture
def photos(tmp_path):
    folder = tmp_path / "photos"
    folder.mkdir()
    for seed in range(3):
        clouds(seed).save(folder / f"{seed}.png")
    return folder


def test_copies_are_grouped_behind_the_largest_and_edits_are_not(answer, embed, photos, tmp_path):
    copies = save_copies(clouds(1), photos, "0")
    marked = clouds(1)
    ImageDraw.Draw(marked).rectangle((200, 100, 220, 120), "white")
    marked.save(photos / "marked.png")
    Image.merge("RGB", clouds(1).split()[::-1]).save(photos / "recoloured.png")
    index = embed(photos, tmp_path / "index")
    for threads in (1, 3):
        assert answer("duplicates", index, *ANY_COSINE, "--threads", threads) == [["1.png", *copies]]


def test_pages_that_differ_in_one_figure_stay_apart(answer, embed, tmp_path):
    (pages := tmp_path / "pages").mkdir()
    for total in (108, 103):
        page = Image.new("RGB", (1240, 1754), "white")
        lines = [f"Item {line} of the order, delivered in good time" for line in range(30)] + [f"Total {total}"]
        ImageDraw.Draw(page).multiline_text((100, 100), "\n".join(lines), "black", font_size=20, spacing=20)
        page.save(pages / f"{total}.png")
        page.save(pages / f"{total}.jpg", quality=75)
    groups = answer("duplicates", embed(pages, tmp_path / "index"), *ANY_COSINE)
    assert list(map(sorted, groups)) == [["103.jpg", "103.png"], ["108.jpg", "108.png"]]


def test_more_copies_than_neighbours_make_one_group(answer, embed, photos, tmp_path):
    names = [f"2-{number:02}.png" for number in range(20)]
    for name in names:
        shutil.copy(photos / "2.png", photos / name)
    assert answer("duplicates", embed(photos, tmp_path / "index")) == [[*names, "2.png"]]


def test_against_lists_only_the_leaks(ommat, answer, embed, photos, tmp_path):
    (test := tmp_path / "test").mkdir()
    for name, seed in [("leak.jpg", 2), ("new.png", 7), ("new-again.png", 7)]:
        clouds(seed).save(test / name)
    shutil.copy(photos / "0.png", photos / "0-again.png")
    ours, theirs = embed(photos, tmp_path / "ours"), embed(test, tmp_path / "theirs")
    assert answer("duplicates", ours, "--against", theirs, *ANY_COSINE) == [["leak.jpg", "2.png"]]
    assert "leave it out" in ommat("duplicates", ours, "--against", ours, code=2).stderr
    other = write_vectors(tmp_path / "other", unit(np.ones((2, 7))))
    assert "different models" in ommat("duplicates", ours, "--against", other, code=2).stderr


def test_files_that_went_or_changed_are_left_out_with_a_note(ommat, embed, photos, tmp_path):
    for name in "abc":
        shutil.copy(photos / "0.png", photos / f"{name}.png")
    index = embed(photos, tmp_path / "index")
    (photos / "a.png").unlink()
    clouds(9).save(photos / "b.png")
    done = ommat("duplicates", index, "--json")
    assert json.loads(done.stdout) == [["0.png", "c.png"]]
    assert "left out 2 items" in done.stderr
    for file in photos.iterdir():
        file.unlink()
    ommat("duplicates", index, code=2)


def test_planted_vectors_are_found_among_cells(ommat, tmp_path):
    random = np.random.default_rng(0)
    vectors = unit(random.normal(size=(26_000, 64)))  # more than are compared whole
    vectors[-200:] = unit(vectors[:200] + random.normal(scale=0.01, size=(200, 64)))
    done = ommat("duplicates", write_vectors(tmp_path, vectors), "--json")
    assert json.loads(done.stdout) == [[str(row), str(25_800 + row)] for row in range(200)]
    assert "only the vectors are compared" in done.stderr


def test_a_chain_of_small_steps_is_not_one_group(answer, tmp_path):
    angles = np.arange(6) * 0.1  # the cosine of two steps is 0.980, and of three 0.955
    write_vectors(tmp_path, np.float32([np.cos(angles), np.sin(angles)]).T.copy())
    assert answer("duplicates", tmp_path, "--vectors-only") == [["0", "1", "2"], ["3", "4", "5"]]


@pytest.mark.usefixtures("real_models")
def test_shoes_that_look_alike_stay_apart(ommat, answer, samples, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    shoes = sorted((samples / "clothing-512" / "shoes").iterdir())[:10]
    for number, shoe in enumerate(shoes):
        shutil.copy(shoe, photos / f"{number}.jpg")
    expected = [[f"{number}.jpg", *save_copies(Image.open(shoes[number]), photos, number)] for number in range(2)]
    ommat("embed", photos, "--out", tmp_path / "index", "--model", SIGLIP2)
    assert answer("duplicates", tmp_path / "index") == expected
