"""ommat.label, which is the command's job under Python's names."""

import os
import signal

import ommat as package
import pyarrow.parquet as pq
import pytest
from upstreams import MockUpstream, answer, frames, png


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    for seed in range(5):
        (tmp_path / "photos" / f"{seed}.png").write_bytes(png(seed))
    return tmp_path / "photos"


@pytest.mark.filterwarnings("ignore:.*choices hold")
def test_it_equals_the_command_and_either_resumes_the_other(ommat, tiny_model, photos, tmp_path):
    flags = ["label", photos, "--prompt", "Which?", "--choices", "cat,dog", "--model", tiny_model("vision")]
    ommat(*flags, "--out", tmp_path / "command")
    with package.Model(tiny_model("vision")) as model:
        asked = {"prompt": "Which?", "choices": ["cat", "dog"], "model": model, "out": tmp_path / "python"}
        assert package.label(photos, limit=2, **asked).items == 2
        ommat(*flags, "--out", tmp_path / "python")
        labels = package.label(photos, export="csv", **asked)
        with pytest.raises(package.BadInputError, match="--detail was 'auto' and is now 'low'"):
            package.label(photos, detail="low", **asked)

    assert (labels.items, labels.answered, labels.failed) == (5, 5, 0)
    assert pq.read_table(os.fspath(labels)).equals(pq.read_table(tmp_path / "command" / "labels.parquet"))
    assert (tmp_path / "python" / "labels.csv").exists()


def test_a_bad_item_is_a_warning_and_ctrl_c_keeps_the_work(photos, tmp_path):
    (photos / "0.png").write_bytes(b"no picture at all")
    with MockUpstream() as upstream:

        def script(call):
            if len(upstream.calls) != 3:
                return call.stream(*frames(answer("fine")))
            os.kill(os.getpid(), signal.SIGINT)
            call.stream(end="open")

        upstream.script = script
        asked = {"prompt": "What?", "upstream": f"{upstream.url}/v1", "out": tmp_path / "out", "in_flight": 1}
        with pytest.raises(KeyboardInterrupt):
            package.label(photos, **asked)
        assert pq.read_table(tmp_path / "out" / "labels.parquet")["answer"].to_pylist() == [None, "fine", "fine"]
        with pytest.warns(UserWarning, match="1 item failed.*0.png"):
            labels = package.label(photos, **asked)
        assert (labels.answered, labels.failed, len(upstream.calls)) == (4, 1, 5)


def test_wrong_options_are_named(photos, tmp_path):
    with pytest.raises(TypeError, match="no option 'choice'; try 'choices'"):
        package.label(photos, prompt="What?", out=tmp_path / "out", choice=["a", "b"])
    with pytest.raises(package.BadInputError, match="every is 0"):
        package.label(photos, prompt="What?", out=tmp_path / "out", every=0)
    assert not (tmp_path / "out").exists()
