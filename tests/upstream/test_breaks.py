"""Streams that break, resume or are cancelled."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from servers import Server, wait_for
from upstreams import (
    CuttingRelay,
    answer,
    ask,
    frames,
    picture_part,
    png,
    question,
    read_stream,
    text_of,
    text_part,
)

TEXTS = ["é", "🦋"]
WHOLE = "".join(TEXTS)


def ask_each_cut(front, stream):
    """The prompt tells the mock where to cut. Retries wait, so many run at once."""
    with ThreadPoolExecutor(24) as pool:
        return list(pool.map(lambda cut: read_stream(ask(front, str(cut), stream=True)), range(len(stream))))


def whole_events(events, cut):
    """An event is whole at the carriage return of its blank line."""
    return sum(len(b"".join(events[: i + 1])) - 1 <= cut for i in range(len(events)))


@pytest.mark.parametrize(("end", "replay_all"), [("reset", False), ("clean", True)])
def test_a_stream_with_ids_survives_a_cut_at_every_byte(front, mock, end, replay_all):
    events = frames(answer(*TEXTS), ids=True)
    stream = b"".join(events)

    def script(call):
        if call.number == 0:
            call.stream(stream[: int(call.prompt)], end=end)
        else:
            call.stream(*events[0 if replay_all else int(call.headers.get("last-event-id", 0)) :])

    mock.script = script
    assert ask_each_cut(front, stream) == [(WHOLE, None)] * len(stream)
    keys = {call.prompt: call.headers["ommat-stream-key"] for call in mock.calls if call.number == 0}
    assert len(set(keys.values())) == len(stream)
    for call in (call for call in mock.calls if call.number > 0):
        seen = whole_events(events, int(call.prompt))
        assert int(call.headers.get("last-event-id", 0)) == seen
        assert (call.headers["ommat-stream-key"] == keys[call.prompt]) == (seen > 0)


def test_a_stream_without_ids_is_asked_again_only_before_any_output(front, mock):
    events = frames(answer(*TEXTS))
    stream = b"".join(events)

    def script(call):
        cut = int(call.prompt) if call.number == 0 else len(stream)
        call.stream(stream[:cut], end="reset" if cut % 2 else "clean")

    mock.script = script
    for cut, (text, error) in enumerate(ask_each_cut(front, stream)):
        seen = whole_events(events, cut)  # the role, two texts, the finish reason, the usage
        assert mock.counts[str(cut)] == (2 if seen < 2 else 1), cut
        assert (text, error is not None) == {2: (TEXTS[0], True), 3: (WHOLE, True)}.get(seen, (WHOLE, False)), cut


def test_resumes_go_on_while_each_brings_news(front, mock):
    events = frames(answer(*"abcdefghijkl"), ids=True)
    mock.script = lambda call: call.stream(events[call.number], end="reset")
    assert text_of(ask(front, "hi")) == "abcdefghijkl"


@pytest.mark.parametrize(
    ("second", "words"),
    [
        (lambda call: call.stream(*frames(answer("x", "y", id="c2"), ids=True)), "began another answer"),
        (lambda call: call.refuse(404), "cannot be resumed"),
    ],
    ids=["afresh", "forgotten"],
)
def test_two_answers_are_never_spliced(front, mock, second, words):
    start = frames(answer("a", "b"), ids=True)[:2]
    mock.script = lambda call: second(call) if call.number else call.stream(*start, end="reset")
    text, error = read_stream(ask(front, "hi", stream=True))
    assert (text, len(mock.calls)) == ("a", 2)
    assert words in error


def test_a_connection_left_open_after_the_end_holds_nothing_up(front, mock):
    mock.script = lambda call: call.stream(*frames(answer("a")), end="open")
    assert text_of(ask(front, "hi")) == "a"


@pytest.mark.parametrize("ids", [True, False])
def test_a_client_that_leaves_cancels_upstream(front, mock, ids):
    closed = []
    mock.script = lambda call: closed.append(call.stream(*frames(answer("a"), ids=ids)[:2], end="open"))
    connection = front.connect()
    connection.request("POST", "/v1/chat/completions", json.dumps(question("hi", stream=True)))
    with connection.getresponse() as response:
        assert any(b'"content":"a"' in line for line in response)
    connection.close()
    wait_for(lambda: closed)
    front.wait_for_metric('ommat_running_requests{lane="interactive"}', 0)
    front.stop()
    assert mock.deleted == [f"/v1/chat/streams/{mock.calls[0].headers['ommat-stream-key']}"] * ids


@pytest.fixture
def second(build, tiny_model, running, tmp_path):
    server = Server(build / "ommat", tmp_path, "--model", tiny_model("vision"), "--threads", 1)
    running.callback(server.stop)
    return server


def test_a_second_ommat_gives_its_own_answer_through_a_relay_that_cuts(second, serve, running):
    relay = running.enter_context(CuttingRelay(second.port, limit=3001))
    content = [picture_part(png(0)), text_part("What is this?")]
    fields = {"model": second.call("/v1/models").json()["data"][0]["id"], "max_tokens": 30, "ignore_eos": True}
    fields |= {"n": 2, "temperature": 0.9, "seed": 7, "logprobs": True, "top_logprobs": 2}
    relayed = ask(serve(relay.url), content, **fields).json()
    assert second.metrics()['ommat_generations_total{lane="interactive",outcome="completed"}'] == 1
    assert relay.cuts > 5

    direct = ask(second, content, **fields).json()
    assert relayed["choices"] == direct["choices"]
    assert relayed["usage"]["total_tokens"] == direct["usage"]["total_tokens"]
    assert relayed["ommat_timings"]["media_tokens_encoded"] == direct["ommat_timings"]["media_tokens"] > 0


def test_generate_answers_as_it_does_locally(ommat, second, tiny_model, tmp_path):
    (tmp_path / "a.png").write_bytes(png(1))
    asked = ("generate", "--image", tmp_path / "a.png", "--system", "Be brief.", "--max-tokens", 20, "What?")
    assert ommat(*asked, "--upstream", second.url).stdout == ommat(*asked, "--model", tiny_model("vision")).stdout


def test_an_answer_may_fill_a_context_that_the_upstream_does_not_tell(second, serve):
    model = second.call("/v1/models").json()["data"][0]["id"]
    completion = ask(serve(second.url), "x" * 980, model=model, ignore_eos=True).json()
    assert completion["usage"]["total_tokens"] == 1024
