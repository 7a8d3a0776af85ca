"""How each API asks for thinking and returns the reasoning."""

from itertools import groupby

import anthropic
import chat_habits
import pytest
from openai_clients import client_of
from upstreams import MockUpstream, chunk, frames

HI = [{"role": "user", "content": "Hi"}]
USAGE = {"prompt_tokens": 3, "completion_tokens": 5, "completion_tokens_details": {"reasoning_tokens": 2}}
EVENTS = [
    *(chunk({"reasoning_content": text}) for text in ("Let me ", "see.")),
    chunk({"content": "Yes"}),
    chunk(finish="stop"),
    {"id": "c1", "choices": [], "usage": USAGE},
    "[DONE]",
]


@pytest.fixture(scope="module")
def mock():
    with MockUpstream(owned_by="vllm") as mock:
        mock.script = lambda call: call.stream(*frames(EVENTS))
        yield mock


@pytest.fixture(scope="module")
def server(start_server, mock):
    server = start_server("--upstream", mock.url, model=None)
    yield server
    server.stop()


@pytest.fixture(scope="module")
def client(server):
    with client_of(server) as client:
        yield client


def asked(mock):
    body = mock.calls[-1].body
    return body.get("chat_template_kwargs", {}).get("enable_thinking"), body.get("thinking_token_budget")


def sent_back(mock):
    _, turn, _ = mock.calls[-1].body["messages"]
    return turn["reasoning_content"], turn["content"]


def test_chat_completions(client, mock):
    def create(**extra):
        return client.chat.completions.create(model="mock", messages=HI, extra_body=extra)

    for fields, expected in [
        ({}, (None, None)),
        ({"reasoning_effort": "none"}, (False, None)),
        ({"reasoning_effort": "low", "thinking_token_budget": 9}, (True, 9)),
        ({"chat_template_kwargs": {"enable_thinking": True}}, (True, None)),
        ({"chat_template_kwargs": {"enable_thinking": False}, "reasoning_effort": "high"}, (False, None)),
    ]:
        completion = create(**fields)
        assert asked(mock) == expected, fields
    message = completion.choices[0].message
    assert (message.reasoning_content, message.content) == ("Let me see.", "Yes")
    assert completion.usage.completion_tokens_details.reasoning_tokens == 2

    deltas = [c.choices[0].delta for c in client.chat.completions.create(model="mock", messages=HI, stream=True)]
    assert "".join(getattr(delta, "reasoning_content", "") for delta in deltas) == "Let me see."
    assert "".join(delta.content or "" for delta in deltas) == "Yes"
    client.chat.completions.create(model="mock", messages=[*HI, message, *HI])
    assert sent_back(mock) == ("Let me see.", "Yes")


@pytest.mark.parametrize(
    ("reasoning", "member", "event"),
    [({}, "content", "reasoning_text"), ({"summary": "auto"}, "summary", "reasoning_summary_text")],
)
def test_responses(client, mock, reasoning, member, event):
    with client.responses.stream(model="mock", input="Hi", reasoning={"effort": "high"} | reasoning) as stream:
        events = list(stream)
        response = stream.get_final_response()
    assert (asked(mock), mock.calls[-1].body["reasoning_effort"]) == ((True, None), "high")
    thought, message = response.output
    assert [part.text for part in getattr(thought, member)] == ["Let me see."]
    assert (response.output_text, response.usage.output_tokens_details.reasoning_tokens) == ("Yes", 2)
    assert "".join(e.delta for e in events if e.type == f"response.{event}.delta") == "Let me see."
    items = [(e.type.split(".")[-1], e.output_index) for e in events if e.type.startswith("response.output_item")]
    assert items == [("added", 0), ("done", 0), ("added", 1), ("done", 1)]

    references = [{"type": "item_reference", "id": item.id} for item in (thought, message)]
    for items in (response.output, references):
        client.responses.create(model="mock", input=[*HI, *items, *HI])
        assert sent_back(mock) == ("Let me see.", "Yes")


def test_messages(server, mock):
    fields = {"model": "mock", "max_tokens": 1500, "thinking": {"type": "enabled", "budget_tokens": 1024}}
    with anthropic.Anthropic(base_url=server.url, api_key="none", _strict_response_validation=True) as client:
        with client.messages.stream(messages=HI, **fields) as stream:
            kinds = [event.delta.type for event in stream if event.type == "content_block_delta"]
            built = stream.get_final_message()
        assert [kind for kind, _ in groupby(kinds)] == ["thinking_delta", "signature_delta", "text_delta"]
        assert asked(mock) == (True, 1024)
        for message in (built, client.messages.create(messages=HI, **fields)):
            thought, answer = message.content
            assert (thought.thinking, answer.text) == ("Let me see.", "Yes")
            assert thought.signature
            assert message.usage.output_tokens_details.thinking_tokens == 2

        fields["thinking"] = {"type": "adaptive", "display": "omitted"}
        after = client.messages.create(messages=[*HI, {"role": "assistant", "content": built.content}, *HI], **fields)
        assert (asked(mock), sent_back(mock)) == ((True, None), ("Let me see.", "Yes"))
        assert (after.content[0].thinking, after.content[1].text) == ("", "Yes")


def test_a_local_models_budget_is_a_part_of_anthropics_max_tokens(start_server, tmp_path):
    server = start_server("--model", chat_habits.write_model(tmp_path, "qwen3.5"), "--kv-memory", "64MiB", model=None)
    body = {"messages": HI, "thinking": {"type": "enabled", "budget_tokens": 5}}
    only_a = {"logit_bias": {ord("a"): 100}, "temperature": 0}
    message = server.call("/v1/messages", body | only_a | {"max_tokens": 9}).json()
    counted = server.call("/v1/messages/count_tokens", body).json()
    server.stop()
    thought, answer = message["content"]
    assert (thought["thinking"], answer["text"]) == ("aaaaa", "aaaa")
    assert counted["input_tokens"] == message["usage"]["input_tokens"]
