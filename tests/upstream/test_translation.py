"""What an upstream is sent, and what becomes of its chunks and refusals."""

import json

import pytest
from upstreams import answer, ask, chunk, frames, picture_part, png, question, text_of, text_part

SCHEMA = {"type": "object", "properties": {"b": {"type": "string"}, "a": {"type": "integer"}}}
TOOL = {"type": "function", "function": {"name": "find", "description": "Finds.", "parameters": SCHEMA, "strict": True}}


def call_json(id, arguments):
    return {"id": id, "type": "function", "function": {"name": "find", "arguments": arguments}}


def test_a_plain_request_has_only_openais_fields(ommat, mock):
    assert (
        ommat("generate", "--upstream", mock.url + "/v1/", "--max-tokens", 5, "--seed", 3, "hi").stdout.strip() == "ok"
    )
    stream = {"stream": True, "stream_options": {"include_usage": True}}
    assert mock.calls[0].body == question("hi", temperature=0, top_p=1, seed=3, max_tokens=5, **stream)
    assert "authorization" not in mock.calls[0].headers


def test_every_setting_goes_on(front, mock):
    fields = {"max_tokens": 9, "temperature": 0.5, "top_p": 0.75, "top_k": 4, "seed": -5, "stop": ["x", "é"]}
    fields |= {"frequency_penalty": 0.25, "presence_penalty": -1, "logit_bias": {"150000": -100}, "ignore_eos": True}
    fields |= {"logprobs": True, "top_logprobs": 2, "service_tier": "flex"}
    content = [picture_part(png(0), "low"), text_part("What?")]
    assert text_of(ask(front, content, **fields)) == "ok"
    expected = question(content, **fields)
    assert {name: mock.calls[0].body.get(name) for name in expected} == expected


def test_a_schema_keeps_its_order_and_salts_stay_apart(front, mock):
    for salt in "aab":
        format = {"type": "json_schema", "json_schema": {"name": "s", "schema": SCHEMA}}
        text_of(ask(front, "hi", response_format=format, cache_salt=salt))
    assert json.dumps(mock.calls[0].body["response_format"]["json_schema"]["schema"]) == json.dumps(SCHEMA)
    first, same, other = (call.body["cache_salt"] for call in mock.calls)
    assert first == same != other


def test_tools_go_on_and_fragments_come_back_as_whole_calls(front, mock):
    fragments = [{"index": 0, **call_json("a", '{"b":')}, {"index": 1, **call_json("b", "")}]
    fragments += [{"index": 1, "function": {"arguments": "{}"}}, {"index": 0, "function": {"arguments": '"é"}'}}]
    events = [*(chunk({"tool_calls": [fragment]}) for fragment in fragments), chunk(finish="tool_calls"), "[DONE]"]
    mock.script = lambda call: call.stream(*frames(events))
    fields = {"tools": [TOOL], "tool_choice": {"type": "function", "function": {"name": "find"}}}
    fields["parallel_tool_calls"] = False
    fields["messages"] = [
        {"role": "user", "content": "Find it."},
        {"role": "assistant", "content": None, "tool_calls": [call_json("z", "{}")]},
        {"role": "tool", "content": [text_part("Here:"), picture_part(png(1))], "tool_call_id": "z"},
    ]
    [choice] = ask(front, "", **fields).json()["choices"]
    assert {name: mock.calls[0].body.get(name) for name in fields} == fields
    assert choice["message"]["tool_calls"] == [call_json("a", '{"b":"é"}'), call_json("b", "{}")]
    assert choice["finish_reason"] == "tool_calls"


def test_choices_scores_and_usage_come_back(front, mock):
    scores = [{"token": text, "logprob": -0.5, "bytes": list(text.encode()), "top_logprobs": []} for text in "aé"]
    events = [chunk({"content": "x"}, "length", index=1), chunk({"content": "aé"}, logprobs={"content": scores})]
    mock.script = lambda call: call.stream(*frames(events + answer()))
    completion = ask(front, "hi", n=2, logprobs=True).json()
    ends = [(choice["message"]["content"], choice["finish_reason"]) for choice in completion["choices"]]
    assert ends == [("aé", "stop"), ("x", "length")]
    assert completion["choices"][0]["logprobs"]["content"] == scores
    assert completion["usage"]["total_tokens"] == 11 + 7
    assert completion["usage"]["prompt_tokens_details"]["cached_tokens"] == 5


def test_missing_usage_is_counted_and_bad_bytes_are_replaced(front, mock):
    stream = b"".join(frames([chunk({"content": "a"}), chunk({"content": "#"}, "stop"), "[DONE]"]))
    mock.script = lambda call: call.stream(stream.replace(b"#", b"\xff"))
    reply = ask(front, [text_part("123456789"), picture_part(png(0, (280, 280)))])
    assert text_of(reply) == "a\ufffd"
    assert (reply.json()["usage"]["prompt_tokens"], reply.json()["usage"]["completion_tokens"]) == (3 + 4 + 100, 2)


@pytest.mark.parametrize("cut", [20, 200])
def test_a_broken_picture_is_refused_here(front, mock, cut):
    assert ask(front, [picture_part(png(0)[:cut])]).status == 400
    assert mock.calls == []


def test_a_cap_is_sent_only_where_it_fits(serve, new_mock):
    mock = new_mock(max_model_len=100)
    text_of(ask(serve(mock.url), "no cap of its own"))
    assert "max_tokens" not in mock.calls.pop().body

    front = serve(mock.url, config="[server]\ndefault_max_tokens = 90")
    assert text_of(ask(front, "hi", max_tokens=100)) == "ok"
    assert "max_tokens" not in mock.calls.pop().body
    too_long = "This model's maximum context length is 100 tokens."
    whole = mock.script
    mock.script = lambda call: call.refuse(400, too_long) if "max_tokens" in call.body else whole(call)
    assert text_of(ask(front, "hi")) == "ok"
    assert text_of(ask(front, "hi", max_tokens=80)) == "ok"
    mock.script = lambda call: call.refuse(400, too_long)
    assert ask(front, "hi", max_tokens=70).error() == (400, "context_length_exceeded")
    assert [call.body.get("max_tokens") for call in mock.calls] == [90, None, 80, None, 70, None]


def test_refusals_keep_their_meaning_and_never_show_the_key(serve, mock):
    front = serve(mock.url, config='[upstream]\nkey = "sk-fleet"')
    headers = {"retry-after": "30"}
    mock.script = lambda call: call.refuse(int(call.prompt), "why: " + call.headers["authorization"], headers=headers)
    replies = {status: ask(front, str(status)) for status in (400, 401, 404, 429, 503)}
    assert [reply.status for reply in replies.values()] == [400, 500, 500, 503, 503]
    assert "why: Bearer [key]" in replies[400].json()["error"]["message"]
    assert [call.headers["authorization"] for call in mock.calls] == ["Bearer sk-fleet"] * 5
    assert "sk-fleet" not in front.log() + "".join(reply.body.decode() for reply in replies.values())


def test_a_redirect_is_not_followed(front, mock, new_mock):
    elsewhere = new_mock()
    mock.script = lambda call: call.refuse(307, headers={"location": elsewhere.url + "/v1/chat/completions"})
    assert "redirects" in ask(front, "hi").json()["error"]["message"]
    assert elsewhere.calls == []


@pytest.mark.parametrize(
    ("event", "words"),
    [
        ("{", "no chat completion chunk"),
        (chunk({"content": 5}), "no chat completion chunk"),
        (chunk(index=1), "sent choice 1"),
        (chunk(finish="abort"), "gave up"),
        ({"error": {"message": "out of\x1b memory"}}, "out of  memory"),
        ("[DONE]", "before the answer's end"),
        ("x" * (4 << 20), "over the limit of 4"),
    ],
    ids=["json", "type", "index", "abort", "error", "early", "size"],
)
def test_a_bad_event_after_output_is_an_error(ommat, mock, event, words):
    mock.script = lambda call: call.stream(*frames([chunk({"content": "a"}), event]))
    assert words in ommat("generate", "--upstream", mock.url, "hi", code=1).stderr
    assert len(mock.calls) == 1


def test_the_model_must_be_listed(ommat, mock):
    assert "has no model 'other'" in ommat("generate", "--upstream", mock.url, "--model", "other", "hi", code=2).stderr
    assert "an http or https URL" in ommat("generate", "--upstream", "ftp://127.0.0.1", "hi", code=2).stderr
