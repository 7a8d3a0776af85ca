"""`eval` on datasets as they are published. The upstream says whether the first picture's number is even or odd."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from labelling import number_of, say, shown
from published import HF_IMAGE, stored, write_folder, write_shard, write_tar, write_zip
from upstreams import MockUpstream


def say_parity(call):
    word = "odd" if (number_of(call) or 0) % 2 else "even"
    scores = {choice: float(choice == word) for choice in call.body.get("answer_choices", [])}
    say(call, word, **({"ommat_choices": {"probabilities": scores, "choices_mass": 1}} if scores else {}))


@pytest.fixture
def mock():
    with MockUpstream(owned_by="ommat") as upstream:
        upstream.script = say_parity
        yield upstream


@pytest.fixture
def evaluate(ommat, mock, tmp_path):
    def run(cases, *flags, code=0):
        done = ommat("eval", cases, "--out", tmp_path / "out", "--upstream", mock.url, *flags, code=code)
        if code != 2:
            lines = (tmp_path / "out" / "results.jsonl").read_text().splitlines()
            done.results = {result["id"]: result for result in map(json.loads, lines)}
            done.outcomes = [(result["expected"], result["outcome"]) for result in done.results.values()]
        return done

    return run


def in_folders(*folders):
    return {f"{folder}/{number}.png": number for number, folder in enumerate(folders)}


BOTH_PASS = [("even", "passed"), ("odd", "passed")]


@pytest.mark.parametrize(
    ("write", "folders"),
    [
        (write_folder, ["test/even", "test/odd", "train/even", "train/odd"]),
        (write_folder, ["Train/even/a", "Train/odd"]),
        (write_folder, ["data/seg_test/seg_test/even", "data/seg_train/seg_train/odd"]),
        (write_folder, ["even/train", "odd/test"]),
        (write_zip, ["numbers/even", "numbers/odd"]),
        (write_tar, ["./val/even", "./val/odd"]),
    ],
)
def test_splits_are_not_classes(evaluate, mock, tmp_path, write, folders):
    assert evaluate(write(tmp_path / "set", in_folders(*folders))).outcomes == BOTH_PASS * (len(folders) // 2)
    assert mock.calls[0].body["answer_choices"] == ["even", "odd"]


def test_a_split_without_classes_is_left_out(evaluate, tmp_path):
    done = evaluate(write_folder(tmp_path / "set", in_folders("train/even", "train/odd", "test", "assets")))
    assert done.outcomes == BOTH_PASS
    report = (tmp_path / "out" / "report.html").read_text()
    for words in ["files in no class folder are left out (2, such as assets", "are no classes"]:
        assert done.stderr.count(words) == 1 and words in report
    assert (
        "has no class folders" in evaluate(write_folder(tmp_path / "flat", in_folders("train", "test")), code=2).stderr
    )


@pytest.mark.parametrize("folders", [["bus/red", "train/red"], ["dog", "test_tube", "train_station"]])
def test_a_class_may_be_called_train(evaluate, tmp_path, folders):
    done = evaluate(write_folder(tmp_path / "set", in_folders(*folders)), "--free-text")
    assert [expected for expected, _ in done.outcomes] == [folder.split("/")[0] for folder in folders]


def test_parquet_shards_give_their_classes_and_share_the_limit(evaluate, mock, tmp_path):
    source = write_folder(tmp_path / "set", {"banner.png": 98})
    write_shard(source / "data/test-00000-of-00001.parquet", [50, 51], label=[-1, -1])
    write_shard(source / "data/train-00000-of-00001.parquet", [0, 2, 4, 1, 3])
    done = evaluate(source, "--limit", 2)
    assert list(done.results) == [f"data/train-00000-of-00001.parquet/{row}" for row in (0, 3)]
    assert done.outcomes == BOTH_PASS and mock.calls[0].body["answer_choices"] == ["even", "odd"]
    assert "no expected answer are left out (2, such as data/test" in done.stderr


def test_metadata_and_webdataset_give_the_expected_answers(evaluate, tmp_path):
    files = {"a/0.png": 0, "b/1.png": 1, "c/2.png": 2, "metadata.csv": "file_name,label\na/0.png,even\nb/1.png,odd\n"}
    assert evaluate(write_folder(tmp_path / "set", files)).outcomes == BOTH_PASS
    (tmp_path / "out").rename(tmp_path / "first")
    files = {"0.cls": "even", "0.png": 0, "1.cls": "odd", "1.png": 1}
    assert evaluate(write_tar(tmp_path / "shard.tar", files), "--prompt", "Which?").outcomes == BOTH_PASS


@pytest.mark.parametrize(
    "images",
    [pa.array([[stored(1), stored(2)], [], None], pa.list_(HF_IMAGE)), pa.array([stored(1), {}, None], HF_IMAGE)],
    ids=["lists", "single"],
)
def test_no_case_is_scored_without_its_picture(evaluate, mock, tmp_path, images):
    pq.write_table(
        pa.table({"x": images, "question": ["Which?"] * 3, "answer": ["odd", "even", "even"]}), tmp_path / "c.parquet"
    )
    assert [outcome for _, outcome in evaluate(tmp_path / "c.parquet", code=1).outcomes] == ["passed", "error", "error"]
    assert [len(shown(call)) for call in mock.calls] == [2 if pa.types.is_list(images.type) else 1]


def test_stored_pictures_keep_their_answers_when_their_rows_move(evaluate, mock, tmp_path):
    evaluate(write_shard(tmp_path / "cases.parquet", [0, 1], id=["a", "b"]))
    mock.calls.clear()
    done = evaluate(write_shard(tmp_path / "cases.parquet", [3, 0, 1], id=["c", "a", "b"]))
    assert [number_of(call) for call in mock.calls] == [3] and done.outcomes == [("odd", "passed"), *BOTH_PASS]
