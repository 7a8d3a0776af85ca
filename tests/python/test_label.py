"""ommat.label, which is the command's job under Python's names."""

import contextlib
import os
import signal
import sqlite3
import subprocess
import sys

import ommat as package
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from robot_datasets import Spec, write_dataset
from upstreams import MockUpstream, answer, chunk, frames, png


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
        with pytest.raises(package.BadInputError, match=": detail was 'auto' and is now 'low'"):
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


def test_messages_name_arguments_and_leave_the_users_text_alone(ommat, photos, tmp_path):
    (photos / "--limit.png").write_bytes(b"no picture at all")
    out = tmp_path / "--out"
    with MockUpstream() as upstream:
        asked = {"prompt": "Is --top-k shown?", "upstream": f"{upstream.url}/v1", "out": out}

        def refusal(**changes):
            with pytest.raises(package.BadInputError) as caught:
                package.label(photos, **asked | changes)
            return str(caught.value)

        with pytest.warns(UserWarning, match=r"the error column, and retry_failed\. The first: --limit\.png"):
            package.label(photos, **asked)
        assert refusal(max_tokens=7).startswith(f"{out}: holds a job with other settings")
        assert "prompt was 'Is --top-k shown?' and is now '--seed'" in refusal(prompt="--seed")
        assert refusal(top_k=7).endswith(
            ": top_k was '0' and is now '7'. Repeat its settings to go on, or give another out"
        )
        assert refusal(cameras="top") == f"{photos}: cameras is only for a LeRobot dataset; leave it out"
        assert refusal(out=photos / "labels").startswith(f"out {photos / 'labels'} lies in the source")
        assert refusal(shard="--3").startswith("shard is '--3'; give I/N")

        flags = ["--prompt", asked["prompt"], "--upstream", asked["upstream"], "--out", out, "--top-k", 7]
        said = ommat("label", photos, *flags, code=2).stderr
        assert ": --top-k was '0' and is now '7'. Repeat its settings to go on, or give another --out" in said

    with contextlib.closing(sqlite3.connect(out / "journal.sqlite")) as journal:
        stored = dict(journal.execute("SELECT name, value FROM settings"))
    assert (stored["SOURCE"], stored["--prompt"], stored["--top-k"]) == (str(photos), asked["prompt"], "0")


def test_advice_gives_a_value_in_pythons_syntax(tmp_path):
    dataset = write_dataset(tmp_path / "dataset", Spec(lengths=(2,)))
    with pytest.raises(package.BadInputError, match=": start or end is only for videos and unit='episode';"):
        package.label(dataset, prompt="What?", out=tmp_path / "out", start=1)


def test_the_engines_errors_name_arguments_too(tiny_model, photos):
    script = "import ommat, sys; ommat.Model(sys.argv[1], media_memory=1).generate('What?', images=sys.argv[2])"
    # In its own process, since the budget is the whole process's.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    call = [sys.executable, "-c", script, tiny_model("vision"), photos / "0.png"]
    done = subprocess.run(call, capture_output=True, text=True, env=environment, check=False)
    assert done.stderr.endswith("or raise media_memory\n")


def test_prompts_with_their_own_choices_are_the_commands_job(ommat, photos, tmp_path):
    (tmp_path / "schema.json").write_text('{"type": "object"}')
    prompts = [package.Prompt(text="A?", choices=["x", "y"]), "B?", {"text": "C?", "schema": {"type": "object"}}]
    flags = ["--prompt", "A?", "--choices", "x,y", "--prompt", "B?", "--choices", "y,z"]
    flags += ["--prompt", "C?", "--schema", tmp_path / "schema.json"]
    with MockUpstream(owned_by="ommat") as upstream:
        upstream.script = lambda call: call.stream(*frames(answer(call.body.get("answer_choices", ["{}"])[-1])))
        options = {"upstream": upstream.url, "out": tmp_path / "out"}
        package.label(photos, prompt=prompts, choices=["y", "z"], limit=1, **options)
        ommat("label", photos, *flags, "--upstream", upstream.url, "--out", tmp_path / "out")
        assert len(upstream.calls) == 3 * 5
        with pytest.raises(package.BadInputError, match="stop was not given"):
            package.label(photos, prompt=prompts, choices=["y", "z"], stop=".", **options)
        with pytest.raises(TypeError, match="try 'choices'"):
            package.label(photos, prompt={"text": "A?", "choice": ["x", "y"]}, **options)
    answers = pq.read_table(tmp_path / "out" / "labels.parquet", columns=["answer", "answer_2", "answer_3"])
    assert answers.to_pylist() == [{"answer": "y", "answer_2": "z", "answer_3": "{}"}] * 5


def test_notices_are_warnings_and_are_kept_with_the_outcome(photos, tmp_path):
    with MockUpstream() as upstream:
        upstream.script = lambda call: call.stream(*frames([chunk({"content": "Half"}, "content_filter"), "[DONE]"]))
        with pytest.warns(UserWarning, match=r"content filter \(5 items, such as '0.png'\)") as warned:
            labels = package.label(photos, prompt="Which?", upstream=upstream.url, out=tmp_path / "out")
    assert labels.notices == tuple(str(warning.message) for warning in warned)


@pytest.mark.parametrize("out", ["s3:out", "naïve"])
def test_arrow_is_given_no_python_file_which_could_abort_the_exit(tiny_model, photos, tmp_path, monkeypatch, out):
    given = []

    def spy_on(name, position):
        real = getattr(pq, name)
        monkeypatch.setattr(pq, name, lambda *args, **more: given.append(type(args[position])) or real(*args, **more))

    spy_on("ParquetFile", 0)
    spy_on("read_metadata", 0)
    spy_on("write_table", 1)
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        labels = package.label(sorted(photos.iterdir()), prompt="Hi", max_tokens=1, model=tiny_model("vision"), out=out)
    assert labels.to_arrow().num_rows == 5 and (tmp_path / out / "source.parquet").is_file()
    assert given == [pa.OSFile] * 4
