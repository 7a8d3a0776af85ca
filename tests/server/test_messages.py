"""Anthropic's Messages API, through its official Python client. Chat completions are the oracle for the prompt."""

import base64
import io
import json
from itertools import groupby
from typing import Literal

import anthropic
import pydantic
import pytest
from openai_clients import FIXED, data_url, picture, scripted_site
from PIL import Image
from servers import PATIENCE
from tiny_models import END

CONFIG = """
[server]
max_body_size = "1MiB"
[media]
allow_networks = ["127.0.0.1/32"]
[[keys]]
name = "team"
key = "sk-team"
[[keys]]
name = "thrice"
key = "sk-thrice"
rpm = 3
"""
HI = [{"role": "user", "content": "Hi"}]
WEATHER = {"name": "weather", "description": "Looks it up.", "input_schema": FIXED}
CHAT_TOOLS = [{"type": "function", "function": {"name": "weather", "description": "Looks it up.", "parameters": FIXED}}]
LETTERS = {"temperature": 1, "seed": 3, "logit_bias": dict.fromkeys(range(ord("a"), ord("z")), 100)}


def anthropic_client(server, key="sk-team", **options):
    options = {"api_key": key, "base_url": server.url} | options
    return anthropic.Anthropic(max_retries=0, timeout=PATIENCE, _strict_response_validation=True, **options)


@pytest.fixture(scope="module")
def server(start_server):
    server = start_server(model="tools", config=CONFIG)
    yield server
    server.stop()


@pytest.fixture(scope="module")
def client(server):
    with anthropic_client(server) as client:
        yield client


def fields_of(messages=HI, extra=None, **fields):
    extra = {"temperature": 0} | (extra or {})
    return {"model": "tools", "messages": messages, "max_tokens": 12, "extra_body": extra} | fields


@pytest.fixture(scope="module")
def create(client):
    return lambda *given, **fields: client.messages.create(**fields_of(*given, **fields))


def by_chat(server, messages, **fields):
    body = {"messages": messages, "max_tokens": 12, "temperature": 0} | fields
    completion = server.call("/v1/chat/completions", body, key="sk-team").json()
    return completion["choices"][0]["message"]["content"], completion["usage"]["prompt_tokens"]


def gist(message):
    return message.content[0].text, message.usage.input_tokens


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def text(words):
    return {"type": "text", "text": words}


def inline(kind, media_type, content):
    source = {"type": "base64", "media_type": media_type, "data": base64.b64encode(content).decode()}
    return {"type": kind, "source": source}


def image_part(seed):
    return {"type": "image_url", "image_url": {"url": data_url(picture(seed))}}


def test_a_message_is_the_same_as_a_chat_completion(server, client, create):
    later = [{"role": "assistant", "content": "Noise"}, {"role": "user", "content": "Why?"}]
    messages = [user(inline("image", "image/png", picture(1)), text("What?")), *later]
    message = create(messages, system="Be brief.", metadata={"user_id": "u"})
    chat = [{"role": "system", "content": "Be brief."}, user(image_part(1), text("What?")), *later]
    assert gist(message) == by_chat(server, chat)
    assert (message.stop_reason, message.stop_sequence, message.usage.output_tokens) == ("max_tokens", None, 12)
    assert message._request_id.startswith("req_")

    with scripted_site() as site:
        messages[0]["content"][0] = {"type": "image", "source": {"type": "url", "url": f"{site.url}/1.png"}}
        assert gist(create(messages, system=[text("Be brief.")])) == gist(message)
        counted = client.messages.count_tokens(model="tools", messages=messages, system="Be brief.")
    assert counted.input_tokens == message.usage.input_tokens
    assert gist(create(HI + HI)) == by_chat(server, [{"role": "user", "content": "Hi\n\nHi"}])


def test_a_stream_builds_the_unstreamed_message(client, create):
    whole = create(extra=LETTERS)
    start, *events = create(extra=LETTERS, stream=True)
    assert (start.type, start.message.content) == ("message_start", [])
    assert start.message.usage.input_tokens == whole.usage.input_tokens
    kinds = ["content_block_start", "content_block_delta", "content_block_stop", "message_delta", "message_stop"]
    assert [kind for kind, _ in groupby(event.type for event in events)] == kinds
    with client.messages.stream(**fields_of(extra=LETTERS)) as stream:
        assert "".join(stream.text_stream) == whole.content[0].text
        built = stream.get_final_message()
    assert (built.stop_reason, built.usage) == (whole.stop_reason, whole.usage)


def test_why_a_message_ends(client, create):
    said = create(extra=LETTERS, max_tokens=30).content[0].text
    fields = fields_of(extra=LETTERS, max_tokens=30, stop_sequences=["?", said[20:23]])
    with client.messages.stream(**fields) as stream:
        for message in (client.messages.create(**fields), stream.get_final_message()):
            assert (message.stop_reason, message.stop_sequence) == ("stop_sequence", said[20:23])
            assert message.content[0].text == said[: said.index(said[20:23])]
    empty = create(extra={"logit_bias": {END: 100}}, max_tokens=20_000)
    assert (empty.stop_reason, empty.content[0].text) == ("end_turn", "")


def test_only_a_client_that_asks_for_caching_is_told_of_it(create):
    unasked = [create().usage for _ in range(2)][1]
    asked = create([user(text("Hi") | {"cache_control": {"type": "ephemeral"}})]).usage
    assert unasked.cache_read_input_tokens == 0 < asked.cache_read_input_tokens
    assert asked.input_tokens + asked.cache_read_input_tokens == unasked.input_tokens


def test_documents_of_text(server, create):
    source = {"type": "text", "media_type": "text/plain", "data": "Total: 7"}
    expected = by_chat(server, [{"role": "user", "content": "Bill\nTotal: 7\n\nSum?"}])
    for given in (source, {"type": "content", "content": [text("Total: 7")]}):
        assert gist(create([user({"type": "document", "title": "Bill", "source": given}, text("Sum?"))])) == expected


def test_a_pdf_is_shown_as_its_pages(server, client, create):
    first, second = (Image.open(io.BytesIO(picture(seed))) for seed in (1, 2))
    first.save(file := io.BytesIO(), "PDF", save_all=True, append_images=[second])
    messages = [user(inline("document", "application/pdf", file.getvalue()), text("Sum?"))]
    message = create(messages)
    part = {"type": "file", "file": {"file_data": base64.b64encode(file.getvalue()).decode()}}
    assert gist(message) == by_chat(server, [user(part, text("Sum?"))])
    assert message.ommat_timings["media_tokens"] >= 2 * 9
    assert client.messages.count_tokens(model="tools", messages=messages).input_tokens == message.usage.input_tokens


@pytest.mark.parametrize("choice", [{"type": "any"}, {"type": "tool", "name": "weather"}])
def test_a_tool_is_called_and_its_result_may_hold_a_picture(server, client, create, choice):
    fields = fields_of(tools=[WEATHER], tool_choice=choice | {"disable_parallel_tool_use": True}, max_tokens=200)
    with client.messages.stream(**fields) as stream:
        for message in (client.messages.create(**fields), stream.get_final_message()):
            [call] = message.content
            assert (message.stop_reason, call.name, call.input) == ("tool_use", "weather", {"city": "Zürich"})

    result = {"type": "tool_result", "tool_use_id": call.id, "is_error": True}
    result["content"] = [inline("image", "image/png", picture(4))]
    history = [*HI, {"role": "assistant", "content": message.content}, user(result, text("And?"))]
    function = {"name": "weather", "arguments": json.dumps(call.input)}
    chat = [
        *HI,
        {"role": "assistant", "tool_calls": [{"id": call.id, "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": call.id, "content": [text("Error: "), image_part(4)]},
        {"role": "user", "content": "And?"},
    ]
    after = create(history, tools=[WEATHER], tool_choice={"type": "none"})
    assert gist(after) == by_chat(server, chat, tools=CHAT_TOOLS, tool_choice="none")


def test_json_is_enforced_and_parsed(client, create):
    class Place(pydantic.BaseModel):
        city: Literal["Zürich", "Bern"]

    parsed = client.messages.parse(**fields_of(max_tokens=60), output_format=Place)
    assert isinstance(parsed.parsed_output, Place)
    assert create([*HI, {"role": "assistant", "content": parsed.content}, *HI]).content


def test_tokens_are_counted_past_the_context(client, create):
    long = [{"role": "user", "content": "Hi" + "x" * 2000}]
    short, counted = (client.messages.count_tokens(model="tools", messages=m).input_tokens for m in (HI, long))
    assert counted == short + 2000
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
        create(long, stream=True)


def test_the_model_is_listed(client):
    [model] = client.models.list()
    assert client.models.retrieve("tools") == model
    assert model.id.endswith("tools")


REFUSED = {
    "max_tokens": {"max_tokens": None},
    "messages": {"messages": []},
    "messages[1]": {"messages": [*HI, {"role": "assistant", "content": "The"}]},
    "messages[0].content": {"messages": [{"role": "user"}]},
    "messages[0].content[0].type": {"messages": [user({"type": "tool_use", "id": "a", "name": "b", "input": {}})]},
    "messages[0].content[0].source.type": {"messages": [user({"type": "image", "source": {"type": "file"}})]},
    "messages[0].content[0].source.url": {
        "messages": [user({"type": "image", "source": {"type": "url", "url": "picture.png"}})]
    },
    "messages[0].content[0].citations.enabled": {
        "messages": [user({"type": "document", "citations": {"enabled": True}})]
    },
    "messages[0].content[0]": {"messages": [user(inline("image", "image/png", picture(1)[:200]))]},
    "tools[0].type": {"tools": [{"type": "web_search_20250305", "name": "web_search"}]},
    "tools[1]": {"tools": [WEATHER, WEATHER]},
    "tool_choice": {"tool_choice": {"type": "any"}},
    "thinking.budget_tokens": {"thinking": {"type": "enabled", "budget_tokens": 12}},
    "container": {"container": "c"},
    "temprature": {"temprature": 0},
}


def test_wrong_and_unsupported_fields_are_named(create):
    for place, fields in REFUSED.items():
        with pytest.raises(anthropic.BadRequestError) as refusal:
            create(extra=fields)
        assert refusal.value.body["error"]["type"] == "invalid_request_error"
        assert refusal.value.body["error"]["message"].startswith(f"{place}: ")


def test_errors_have_anthropics_shape_wherever_they_arise(server):
    def kind(answer):
        body = answer.json()
        assert body["error"].keys() == {"type", "message"}
        return answer.status, body["type"], body["error"]["type"]

    key = {"x-api-key": "sk-team"}
    assert kind(server.call("/v1/messages", {})) == (401, "error", "authentication_error")
    assert kind(server.call("/v1/messages", {}, headers={"x-api-key": "sk-tea"}))[0] == 401
    assert kind(server.call("/v1/messages", b"{", headers=key)) == (400, "error", "invalid_request_error")
    assert kind(server.call("/v1/messages", headers=key))[0] == 405
    assert kind(server.call("/v1/messages", {"model": "other"}, headers=key)) == (404, "error", "not_found_error")
    assert kind(server.call("/v1/messages/batches", {}, headers=key))[0] == 404
    huge = server.call("/v1/messages", b"", headers=key | {"content-length": str(2**21)})
    assert kind(huge) == (413, "error", "request_too_large")
    misdirected = anthropic_client(server, base_url=f"{server.url}/v1")
    with misdirected, pytest.raises(anthropic.NotFoundError, match="does not end in /v1"):
        misdirected.messages.create(**fields_of())


def test_keys_limits_and_metrics_are_those_of_the_other_routes(server):
    with anthropic_client(server, None, auth_token="sk-team") as client:
        assert client.messages.create(**fields_of()).content
    assert server.call("/v1/models", key="for-a-proxy", headers={"x-api-key": "sk-thrice"}).json()["object"] == "list"
    with anthropic_client(server, "sk-thrice") as client:
        client.messages.count_tokens(model="tools", messages=HI)
        client.messages.create(**fields_of())
        with pytest.raises(anthropic.RateLimitError) as refusal:
            client.messages.create(**fields_of())
    assert refusal.value.body["error"]["type"] == "rate_limit_error"
    assert 0 < int(refusal.value.response.headers["retry-after"]) <= 60
    server.wait_for_metric('ommat_http_requests_total{route="/v1/messages",status="429"}', 1)


def test_a_failure_in_a_stream_is_an_error_event(start_server):
    with scripted_site() as site:
        site.say("so far", OSError("out of order"))
        server = start_server("--upstream", site.url, model=None)
        with anthropic_client(server) as client, client.messages.stream(**fields_of(model="scripted")) as stream:
            assert next(stream.text_stream) == "so far"
            with pytest.raises(anthropic.APIStatusError, match="out of order") as failure:
                stream.until_done()
        server.stop()
    assert failure.value.body["error"]["type"] == "api_error"
