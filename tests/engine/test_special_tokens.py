"""Special tokens in answers, a document model's preprocessing, and loops, through each front end."""

import json
import sqlite3
from contextlib import closing

import pyarrow.parquet as pq
import pytest
from labelling import Job, write_photos
from reference_cases import picture_file
from scripted_models import PAGE, write_scripted_model
from servers import Server
from upstreams import MockUpstream, ask, read_stream, text_of

BOXED = "<box>12</box>cat"
# The opening bracket, then a period of 3 tokens, and 512 that repeat it.
LOOP = "[" + ("abc" * 200)[: 3 + 512]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scripted")
    write_scripted_model(folder / "boxes", BOXED)
    write_scripted_model(folder / "pages")
    write_scripted_model(folder / "loops", "[abc", loops=True)
    return folder


@pytest.fixture
def serve(build, models, tmp_path):
    started = []

    def start(name):
        started.append(Server(build / "ommat", tmp_path, "--model", models / name, "--threads", 1))
        return started[-1]

    yield start
    for server in started:
        server.stop()


def test_generate_keeps_them_on_request_and_a_document_models_always(ommat, models):
    assert ommat("generate", "--model", models / "boxes", "Hi").stdout == "12cat\n"
    assert ommat("generate", "--model", models / "boxes", "--keep-special-tokens", "Hi").stdout == BOXED + "\n"
    assert ommat("generate", "--model", models / "pages", "Hi").stdout == PAGE + "\n"


def test_stop_strings_see_those_that_are_kept(serve):
    server = serve("boxes")
    assert text_of(ask(server, "Hi", model="boxes", stop="</box>")) == "12cat"
    assert text_of(ask(server, "Hi", model="boxes", skip_special_tokens=True)) == "12cat"
    for stop, text in [("</box>", "<box>12"), ("2</b", "<box>1"), (">c", "<box>12</box"), ("<|end|>", BOXED)]:
        fields = {"skip_special_tokens": False, "stop": stop}
        assert text_of(ask(server, "Hi", model="boxes", **fields)) == text
        assert read_stream(ask(server, "Hi", model="boxes", stream=True, **fields)) == (text, None)
    response = server.call("/v1/responses", {"input": "Hi", "skip_special_tokens": False}).json()
    assert response["output"][0]["content"][0]["text"] == BOXED


def test_a_document_model_sees_its_own_tiles_at_auto(ommat, models, tmp_path):
    def tiles(model, detail):
        picture = picture_file("50x40", tmp_path, None)
        done = ommat("generate", "--model", models / model, "--image", picture, "--detail", detail, "--json", "Hi")
        return json.loads(done.stdout)["ommat_timings"]["media_tokens"] // 9

    assert [tiles("pages", detail) for detail in ("low", "auto", "high")] == [1, 17, 17]
    assert tiles("boxes", "auto") == 1


def test_jobs_keep_them_and_never_mix_answers(ommat, models, tmp_path):
    photos, out = write_photos(tmp_path / "photos", 1), tmp_path / "out"
    flags = ["--model", models / "boxes", "--prompt", "Hi", "--threads", 1]
    ommat("label", photos, *flags, "--out", tmp_path / "kept", "--keep-special-tokens")
    assert pq.read_table(tmp_path / "kept/labels.parquet")["answer"].to_pylist() == [BOXED]

    ommat("label", photos, *flags, "--out", out)
    with closing(sqlite3.connect(out / "journal.sqlite")) as journal, journal:  # as an older release left it
        assert journal.execute("DELETE FROM settings WHERE name = '--keep-special-tokens'").rowcount == 1
    refused = ommat("label", photos, *flags, "--out", out, "--keep-special-tokens", code=2)
    assert "--keep-special-tokens was not given" in refused.stderr
    ommat("label", photos, *flags, "--out", out)

    (tmp_path / "cases.csv").write_text("image,expected\nphotos/000.png,cat\n")
    ommat("eval", tmp_path / "cases.csv", *flags, "--out", tmp_path / "eval", "--keep-special-tokens")
    assert BOXED in (tmp_path / "eval/results.jsonl").read_text()


@pytest.mark.parametrize(
    ("model", "flags", "sent"),
    [("mock", [], None), ("mock", ["--keep-special-tokens"], False), ("ibm/Granite-Docling:258m", [], False)],
)
def test_an_upstream_is_told_to_keep_them(ommat, model, flags, sent):
    with MockUpstream(id=model) as mock:
        ommat("generate", "--upstream", mock.url, *flags, "Hi")
    assert mock.calls[-1].body.get("skip_special_tokens") is sent


def test_a_loop_is_stopped_with_a_note(ommat, models):
    done = ommat("generate", "--model", models / "loops", "--max-tokens", 2000, "--threads", 1, "Hi")
    assert done.stdout == LOOP + "\n"
    assert "kept repeating itself" in done.stderr


def test_a_loop_is_marked_over_http_and_through_an_upstream(build, serve, tmp_path):
    server = serve("loops")
    [choice] = ask(server, "Hi", model="loops").json()["choices"]
    assert choice["message"]["content"] == LOOP
    assert (choice["finish_reason"], choice["ommat_finish_reason"]) == ("length", "repetition")
    response = server.call("/v1/responses", {"input": "Hi"}).json()
    assert (response["status"], response["ommat_finish_reason"]) == ("incomplete", "repetition")

    [choice] = ask(server, "Hi", model="loops", ignore_eos=True, max_tokens=600).json()["choices"]
    assert (len(choice["message"]["content"]), "ommat_finish_reason" in choice) == (600, False)

    job = Job(build / "ommat", tmp_path / "out")
    with job.mock:
        done = job.run(write_photos(tmp_path / "photos", 1), "--upstream", server.url, "--max-tokens", 900)
    assert job.column("finish_reason") == ["repetition"]
    assert "1 answer stopped in a loop" in done.stderr
