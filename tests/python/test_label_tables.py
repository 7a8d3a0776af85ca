"""ommat.label on lists and tables in memory."""

import io
from pathlib import Path

import numpy as np
import ommat as package
import pyarrow as pa
import pytest
from labelling import question_of, say, shown
from PIL import Image
from published import picture, stored, write_folder
from upstreams import MockUpstream


@pytest.fixture
def label(tmp_path, monkeypatch):
    monkeypatch.chdir(write_folder(tmp_path, {f"photos/{number}.png": number for number in range(4)}))
    with MockUpstream(owned_by="ommat") as mock:
        mock.script = lambda call: say(call, f"{[number for number, _ in shown(call)]}{question_of(call)}")

        def run(source, prompt=".", out="out"):
            mock.calls.clear()
            return package.label(source, prompt=prompt, out=out, upstream=mock.url, progress=False)

        run.mock = mock
        yield run


def column(labels, name="answer"):
    return labels.to_arrow()[name].to_pylist()


def test_a_list_of_files_resumes_as_it_grows(label, tmp_path, ommat):
    labels = label(["photos/2.png", Path("photos/0.png")])
    assert pa.table(labels).select(["id", "answer", "path"]).to_pydict() == {
        "id": ["photos/2.png", "photos/0.png"],
        "answer": ["[2].", "[0]."],
        "path": [str(tmp_path / "photos/2.png"), str(tmp_path / "photos/0.png")],
    }
    assert column(label(f"photos/{number}.png" for number in range(3))) == ["[0].", "[1].", "[2]."]
    assert len(label.mock.calls) == 1
    ommat("label", "source.parquet", "--prompt", ".", "--out", ".", "--upstream", label.mock.url, cwd=tmp_path / "out")
    assert len(label.mock.calls) == 1


def test_pictures_in_memory_and_what_label_returned(label, monkeypatch):
    image = Image.open(io.BytesIO(picture(5)))
    items = [picture(4), image, np.asarray(image), stored(6), ["photos/1.png", io.BytesIO(picture(7))], "photos/3.png"]
    labels = label(items, out=Path("out").absolute())
    numbers = ["[4]", "[5]", "[5]", "[6]", "[1, 7]", "[3]"]
    assert column(labels) == [f"{shown}." for shown in numbers]
    monkeypatch.chdir("photos")
    assert column(label(labels, " {answer}")) == [f"{shown} {shown}." for shown in numbers]


ROWS = [{"shot": "photos/1.png", "colour": "red", "n": 5}, {"shot": "photos/3.png", "colour": "blue", "n": None}]


@pytest.mark.parametrize(
    "form", [list, pa.Table.from_pylist, lambda rows: {name: [row[name] for row in rows] for name in rows[0]}]
)
def test_a_table_fills_the_prompt_and_keeps_its_columns(label, form):
    table = label(form(ROWS), "{colour}").to_arrow()
    assert table.select(["index", "answer", "n"]).to_pydict() == {
        "index": [0, 1],
        "answer": ["[1]red", "[3]blue"],
        "n": [5, None],
    }


@pytest.mark.extras
def test_a_data_frame(label):
    import pandas as pd

    frame = pd.DataFrame(ROWS, index=pd.Index(["b", "a"], name="sku"))
    frame = frame.assign(shot=frame["shot"].map(Path), mixed=[1, "two"], day=pd.to_datetime(["2024-02-29", None]))
    result = label(frame, "{colour}").to_pandas().set_index("sku")
    assert result["answer"].to_dict() == {"b": "[1]red", "a": "[3]blue"}
    assert (
        list(result["mixed"]) == ["1", "two"] and result["n"]["b"] == 5 and result["day"]["b"].startswith("2024-02-29")
    )
    assert column(label(frame["shot"], out="series")) == ["[1].", "[3]."]


def test_a_refused_call_leaves_the_folder_as_it_was(label, tmp_path):
    label([picture(1)])
    before = (tmp_path / "out/source.parquet").read_bytes()
    with pytest.raises(package.BadInputError, match="other settings"):
        label([picture(2)], "Another?")
    assert (tmp_path / "out/source.parquet").read_bytes() == before

    write_folder(tmp_path / "own", {"source.parquet": "the user's own"})
    with pytest.raises(package.BadInputError, match="would be replaced"):
        label([picture(2)], out="own")


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ([], "has no items"),
        (7, "source is 7; give a path"),
        (np.zeros((8, 8, 3), np.uint8), "a list of files or pictures"),
        (["photos/0.png", 7], r"source\[1\] is 7"),
        ({"image": ["photos/0.png"], "n": [1, 2]}, "different lengths"),
    ],
)
def test_what_is_no_source(label, source, words):
    with pytest.raises(package.BadInputError, match=words):
        label(source)
