"""/v1/files and /v1/batches, through the official client."""

import json
import random
import signal
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import openai
import pytest
from openai_clients import client_of, picture
from servers import RawClient, wait_for
from upstreams import MockUpstream, answer, frames, picture_part, text_part

CHAT = "/v1/chat/completions"
KEYS = '[[keys]]\nname = "a"\nkey = "sk-aaaaaaaaaaaaaaaa"\n[[keys]]\nname = "b"\nkey = "sk-bbbbbbbbbbbbbbbb"\ntpm = 5\n'


def line(name, content=None, url=CHAT, **fields):
    body = {"messages": [{"role": "user", "content": content or name}], "max_tokens": 4, "temperature": 0}
    return json.dumps(
        {"custom_id": name, "method": "POST", "url": url, "body": fields if url != CHAT else body | fields}
    )


def submit(client, lines, endpoint=CHAT, **options):
    content = lines if isinstance(lines, bytes) else "\n".join(lines).encode()
    file = client.files.create(file=("requests.jsonl", content), purpose="batch")
    return client.batches.create(input_file_id=file.id, endpoint=endpoint, completion_window="24h", **options)


def ended(client, batch):
    wait_for(lambda: client.batches.retrieve(batch.id).status in ("completed", "failed", "cancelled"), "the batch")
    return client.batches.retrieve(batch.id)


def results(client, file_id):
    rows = [json.loads(row) for row in client.files.content(file_id).text.splitlines()]
    assert len({row["custom_id"] for row in rows}) == len(rows)
    return {row["custom_id"]: row["response"] for row in rows}


def texts(client, batch):
    found = results(client, batch.output_file_id)
    return {name: response["body"]["choices"][0]["message"]["content"] for name, response in found.items()}


@pytest.fixture(scope="module")
def server(start_server):
    return start_server(config=KEYS + '[server]\nmax_body_size = "1MiB"\n[batches]\nmax_file_size = "8MiB"\n')


@pytest.fixture(scope="module")
def client(server):
    return client_of(server, "sk-aaaaaaaaaaaaaaaa")


@pytest.fixture
def held_upstream():
    """Echoes each prompt once it has a permit."""
    with MockUpstream() as upstream:
        upstream.permits = threading.Semaphore(0)
        upstream.script = lambda call: upstream.permits.acquire() and call.stream(*frames(answer(call.prompt)))
        yield upstream
        upstream.permits.release(1000)


def test_each_line_gets_what_the_route_itself_would_answer(server, client):
    content = [picture_part(picture(1)), text_part("What?")]
    good = [line("text"), line("picture", content, logprobs=True, n=2), line("choice", answer_choices=["yes", "no"])]
    bad = [line("stream", stream=True), line("model", model="other"), line("broken", [picture_part(b"not one")])]
    as_saved_on_windows = b"\xef\xbb\xbf" + "\r\n\r\n".join(good + bad).encode() + b"\r\n"
    batch = ended(client, submit(client, as_saved_on_windows, metadata={"run": "7"}))

    assert (batch.status, batch.metadata) == ("completed", {"run": "7"})
    assert batch.request_counts.to_dict() == {"total": 6, "completed": 3, "failed": 3}
    answers, errors = results(client, batch.output_file_id), results(client, batch.error_file_id)
    for request in map(json.loads, good):
        direct = server.call(CHAT, request["body"], key=client.api_key).json()
        batched = answers[request["custom_id"]]["body"]
        assert (batched["choices"], batched.get("ommat_choices")) == (direct["choices"], direct.get("ommat_choices"))
        assert batched["service_tier"] == "flex"
    assert batch.usage.total_tokens == sum(response["body"]["usage"]["total_tokens"] for response in answers.values())
    assert {name: error["status_code"] for name, error in errors.items()} == {
        "stream": 400,
        "model": 404,
        "broken": 400,
    }
    assert errors["stream"]["body"]["error"]["param"] == "stream"


def test_responses_can_be_batched(client):
    fields = {"input": "Hello", "instructions": "Be brief.", "max_output_tokens": 5, "temperature": 0}
    batch = ended(client, submit(client, [line("one", url="/v1/responses", **fields)], "/v1/responses"))
    body = results(client, batch.output_file_id)["one"]["body"]
    direct = client.responses.create(**fields)
    assert openai.types.responses.Response.model_validate(body).output_text == direct.output_text
    assert batch.usage.input_tokens == direct.usage.input_tokens


def test_a_bad_file_fails_whole_and_names_its_lines(client):
    lines = [
        line("a"),
        "{not json",
        line("a"),
        line("b", url="/v1/embeddings"),
        "",
        '{"body": {}}',
        line("c", "x" * 2**20),
    ]
    batch = ended(client, submit(client, lines))
    assert batch.status == "failed" and batch.output_file_id is None
    assert [(error.line, error.code) for error in batch.errors.data] == [
        (2, "invalid_json_line"),
        (3, "duplicate_custom_id"),
        (4, "mismatched_endpoint"),
        (6, "missing_required_parameter"),
        (7, "line_too_large"),
    ]
    assert ended(client, submit(client, b"\n")).errors.data[0].code == "empty_file"
    assert "UTF-16" in ended(client, submit(client, line("a").encode("utf-16"))).errors.data[0].message


def test_files_pass_the_limit_on_bodies_and_come_back_whole(server, client):
    content = random.Random(1).randbytes(5 * 2**20) + b"\r\n--"
    file = client.files.create(file=("größe; 1.bin", content), purpose="batch")
    assert (file.bytes, file.filename) == (len(content), "größe; 1.bin")
    assert client.files.content(file.id).content == content
    assert client.files.delete(file.id).deleted
    with pytest.raises(openai.NotFoundError):
        client.files.content(file.id)

    head = f"POST /v1/files HTTP/1.1\r\nauthorization: Bearer {client.api_key}\r\n"
    head += 'content-type: multipart/form-data; boundary="xy"\r\ncontent-length: {}\r\n\r\n'
    form = '--xy\r\ncontent-disposition: form-data; name="file"; filename="a"\r\n\r\n\r\n--x\r\n'
    form += "--xy\r\nContent-Disposition: form-data; name=purpose\r\n\r\nbatch\r\n--xy--\r\n"
    with RawClient(server) as raw:
        raw.send(head.format(len(form)))
        for character in form:
            raw.send(character)
        assert client.files.content(raw.read_answer().json()["id"]).content == b"\r\n--x"
        assert raw.send(head.format(80) + form[:80]).read_answer().error() == (400, "invalid_form")
        assert raw.send(head.format(9 * 2**20)).read_answer().error() == (413, "request_too_large")


def test_keys_see_only_their_own_and_batches_are_outside_their_limits(server, client):
    other = client_of(server, "sk-bbbbbbbbbbbbbbbb")
    batches = [ended(other, submit(other, [line("a")])) for _ in range(3)]
    assert [batch.request_counts.completed for batch in batches] == [1, 1, 1]
    assert [batch.id for batch in other.batches.list(limit=2)] == [batch.id for batch in reversed(batches)]
    for call in (client.batches.retrieve, client.batches.cancel):
        with pytest.raises(openai.NotFoundError):
            call(batches[0].id)
    with pytest.raises(openai.NotFoundError):
        client.files.content(batches[0].output_file_id)
    with pytest.raises(openai.NotFoundError):
        client.batches.create(input_file_id=batches[0].input_file_id, endpoint=CHAT, completion_window="24h")

    deleted = [other.files.delete(file.id).id for file in other.files.list(purpose="batch", limit=1, order="asc")]
    assert deleted == [batch.input_file_id for batch in batches]
    other.files.create(file=b"soon gone", purpose="batch", expires_after={"anchor": "created_at", "seconds": 1})
    wait_for(lambda: {file.purpose for file in other.files.list()} == {"batch_output"}, "the file to expire")


def test_a_cancelled_batch_keeps_what_it_has(start_server, held_upstream):
    server = start_server("--upstream", f"{held_upstream.url}/v1", model=None, config="[batches]\nin_flight = 1\n")
    client = client_of(server)
    held_upstream.permits.release(3)
    batch = submit(client, [line(f"r{n}") for n in range(10)])
    wait_for(lambda: client.batches.retrieve(batch.id).request_counts.completed == 3, "three answers")
    with pytest.raises(openai.ConflictError, match=batch.id):
        client.files.delete(batch.input_file_id)

    assert client.batches.cancel(batch.id).status == "cancelling"
    batch = ended(client, batch)
    assert batch.status == "cancelled" and batch.cancelled_at
    assert texts(client, batch) == {"r0": "r0", "r1": "r1", "r2": "r2"}
    assert "--state" in server.log()


def test_a_batch_carries_on_after_kills(start_server, ommat, held_upstream, tmp_path):
    flags = ["--upstream", f"{held_upstream.url}/v1", "--state", tmp_path]
    names, batch = [f"r{n}" for n in range(40)], None
    for how, code in [(signal.SIGKILL, -9), (signal.SIGTERM, 0), (signal.SIGKILL, -9)]:
        server = start_server(*flags, model=None, config="[batches]\nin_flight = 2\n")
        batch = batch or submit(client_of(server), [line(name) for name in names])
        wanted = len(held_upstream.calls) + 8
        held_upstream.permits.release(10)
        wait_for(lambda wanted=wanted: len(held_upstream.calls) >= wanted, "more lines to be asked")
        server.stop(how, code)

    server = start_server(*flags, model=None)
    held_upstream.permits.release(1000)
    client = client_of(server)
    batch = ended(client, batch)
    assert texts(client, batch) == {name: name for name in names}
    assert len(held_upstream.calls) <= len(names) + 3 * 2
    assert "another server is using it" in ommat("serve", "--port", 0, *flags, code=2).stderr
    kept = {batch.input_file_id, batch.output_file_id}
    wait_for(lambda: {path.name for path in (tmp_path / "objects").iterdir()} == kept, "the journal to go")


def test_a_state_of_version_1_opens(start_server, held_upstream, tmp_path):
    (tmp_path / "objects").mkdir()
    (tmp_path / "objects" / "file-1").write_text(line("kept"))
    with closing(sqlite3.connect(tmp_path / "state.sqlite")) as database:
        database.executescript((Path(__file__).parent / "state-version-1.sql").read_text())
    held_upstream.permits.release()
    client = client_of(start_server("--upstream", f"{held_upstream.url}/v1", "--state", tmp_path, model=None))
    (batch,) = client.batches.list()
    assert texts(client, ended(client, batch)) == {"kept": "kept"}


def test_lines_that_draw_a_500_end_in_the_error_file_and_block_no_other_batch(start_server):
    with MockUpstream() as upstream:
        usual = upstream.script
        upstream.script = lambda call: (
            call.refuse(500, "out of order", headers={"Retry-After": "60"}) if call.prompt == "poison" else usual(call)
        )
        client = client_of(start_server("--upstream", upstream.url, model=None))
        batches = [submit(client, [line(name)]) for name in ("poison", "poison", "fine")]
        *poisoned, fine = (ended(client, batch) for batch in batches)
    assert texts(client, fine) == {"fine": "ok"}
    for batch in poisoned:
        assert batch.status == "completed" and results(client, batch.error_file_id)["poison"]["status_code"] >= 500
