"""One key's backlog does not hold up another's requests or batches."""

import json
import threading
from contextlib import ExitStack

import pytest
from openai_clients import client_of
from servers import RawClient, chat, wait_for
from upstreams import MockUpstream, answer, frames

CHAT = "/v1/chat/completions"


def keys(*names):
    return "".join(f'[[keys]]\nname = "{name}"\nkey = "sk-{name}"\n' for name in names)


@pytest.fixture
def upstream():
    """Answers a prompt that starts with "held" only once it has a permit."""
    with MockUpstream() as upstream:
        upstream.permits = threading.Semaphore(0)

        def script(call):
            if call.prompt.startswith("held"):
                upstream.permits.acquire()
            call.stream(*frames(answer("ok")))

        upstream.script = script
        yield upstream
        upstream.permits.release(1000)


def submit(client, *prompts):
    rows = ({"custom_id": prompt, "method": "POST", "url": CHAT, "body": chat(prompt)} for prompt in prompts)
    file = client.files.create(file=("lines.jsonl", "\n".join(map(json.dumps, rows)).encode()), purpose="batch")
    return client.batches.create(input_file_id=file.id, endpoint=CHAT, completion_window="24h")


def counts_at_end(client, batch):
    wait_for(lambda: client.batches.retrieve(batch.id).status == "completed", "the batch")
    counts = client.batches.retrieve(batch.id).request_counts
    return counts.completed, counts.failed


def test_a_full_queue_neither_refuses_nor_delays_another_key(start_server, upstream):
    config = keys("flood", "other") + "[server]\nmax_queue = 8\n[upstream]\nmax_in_flight = 1\n"
    server = start_server("--upstream", upstream.url, model=None, config=config)
    with ExitStack() as stack:
        for number in range(8):
            client = stack.enter_context(RawClient(server))
            assert client.post(chat(f"held {number}", stream=True), key="sk-flood").read_head().status == 200
        assert server.call(CHAT, chat("one too many"), key="sk-flood").error() == (503, "queue_full")
        other = stack.enter_context(RawClient(server)).post(chat("other"), key="sk-other")
        server.wait_for_metric('ommat_queue_depth{lane="interactive"}', 8)
        upstream.permits.release()
        assert other.read_answer().status == 200
    assert [call.prompt for call in upstream.calls[:2]] == ["held 0", "other"]


def test_one_keys_bodies_leave_room_for_anothers(start_server, upstream):
    limits = '[server]\nmax_body_size = "1MiB"\nbody_memory = "8MiB"\n[media]\nmax_download_size = "1KiB"\n'
    server = start_server("--upstream", upstream.url, model=None, config=keys("flood", "other") + limits)
    body = json.dumps(chat()).encode().ljust(2**20)
    head = f"POST {CHAT} HTTP/1.1\r\nauthorization: Bearer sk-flood\r\ncontent-length: {len(body)}\r\n\r\n"
    with ExitStack() as stack:
        for _ in range(7):
            stack.enter_context(RawClient(server)).send(head).send(body[:-1])
        server.wait_for_metric("ommat_body_memory_bytes", 7 * (2**20 - 1 - 64 * 1024))
        assert server.call(CHAT, body, key="sk-flood").error() == (503, "memory_full")
        assert server.call(CHAT, body, key="sk-other").status == 200


def test_batch_lines_wait_for_limits_of_their_own(start_server, upstream):
    config = keys("slow") + "batch_rpm = 2\n" + keys("tiny") + "batch_tpm = 3\n"
    server = start_server("--upstream", upstream.url, model=None, config=config)
    slow, tiny = client_of(server, "sk-slow"), client_of(server, "sk-tiny")
    batch = submit(slow, "a", "b", "c", "d")
    wait_for(lambda: slow.batches.retrieve(batch.id).request_counts.completed == 2, "two lines")
    assert server.call(CHAT, chat("direct"), key="sk-slow").status == 200
    assert counts_at_end(tiny, submit(tiny, "can never pass")) == (0, 1)
    assert len(upstream.calls) == 3 and slow.batches.retrieve(batch.id).request_counts.failed == 0
    slow.batches.cancel(batch.id)
    wait_for(lambda: slow.batches.retrieve(batch.id).status == "cancelled", "the cancellation")


def test_a_key_can_start_a_batch_while_others_have_every_slot(start_server, upstream):
    busy = ["a", "b", "c", "d"]
    server = start_server("--upstream", upstream.url, model=None, config=keys(*busy, "late"))
    for name in busy:
        for number in range(2):
            submit(client_of(server, f"sk-{name}"), f"held {name}{number}")
    wait_for(lambda: len(upstream.calls) == 8, "eight batches")
    late = client_of(server, "sk-late")
    assert counts_at_end(late, submit(late, "free")) == (1, 0)


def test_batches_that_are_held_up_give_their_slots_away(start_server, upstream, tmp_path):
    flags = ("--upstream", upstream.url, "--state", tmp_path)
    server = start_server(*flags, model=None)
    damaged = [submit(client_of(server), f"held {number}") for number in range(2)]
    wait_for(lambda: len(upstream.calls) == 2, "two batches")
    server.stop()
    for batch in damaged:
        for file in (tmp_path / "objects").glob(f"{batch.id}*"):
            file.write_bytes(b"no journal" * 1000)

    server = start_server(*flags, model=None)
    client = client_of(server)
    assert counts_at_end(client, submit(client, "free")) == (1, 0)
    assert all(f"{batch.id} is held up" in server.log() for batch in damaged)
