"""Responses, through the official Python client."""

import json
from itertools import groupby
from typing import Literal

import openai
import pydantic
import pytest
from openai_clients import WEATHER, client_of, data_url, picture, scripted_site
from servers import wait_for
from tiny_models import END

KEYS = "".join(f'[[keys]]\nname = "{name}"\nkey = "sk-the-key-of-team-{name}"\n' for name in "ab")
LOGPROBS = ["message.output_text.logprobs"]
TOOLS = [{"type": "function"} | WEATHER]
LETTERS = {"logit_bias": dict.fromkeys(range(ord("a"), ord("z")), 100)}


class Place(pydantic.BaseModel):
    city: Literal["Zürich"]


@pytest.fixture(scope="module")
def server(start_server):
    server = start_server(model="tools", config=KEYS + '[responses]\nmax_size = "1MiB"')
    yield server
    server.stop()


@pytest.fixture(scope="module")
def client(server):
    with client_of(server, "sk-the-key-of-team-a") as client:
        yield client


@pytest.fixture(scope="module")
def respond(client):
    def create(input="Hi", extra=None, **fields):
        fields = {"max_output_tokens": 8, "temperature": 0} | fields
        return client.responses.create(model="tools", input=input, extra_body=extra, **fields)

    return create


@pytest.fixture
def scripted(start_server):
    """A client whose answers come as slowly as the test likes, and the means to give them."""
    with scripted_site() as site:
        server = start_server("--upstream", site.url, model=None)
        with client_of(server) as client:
            yield client, site.say
        server.stop()


def scores_of(response):
    return [entry.to_dict() for entry in response.output[0].content[0].logprobs]


def chat_scores(client, messages, **fields):
    completion = client.chat.completions.create(
        model="tools", messages=messages, max_tokens=8, temperature=0, logprobs=True, **fields
    )
    return completion.choices[0].logprobs.to_dict()["content"]


def test_a_response_is_what_a_chat_completion_is(client, respond):
    url = data_url(picture(1))
    content = [{"type": "input_image", "image_url": url, "detail": "high"}, {"type": "input_text", "text": "Hi"}]
    fields = {"include": LOGPROBS, "top_logprobs": 2, "metadata": {"a": "b"}, "service_tier": "flex"}
    response = respond([{"role": "user", "content": content}], LETTERS, instructions="Be brief.", **fields)
    content = [{"type": "image_url", "image_url": {"url": url, "detail": "high"}}, {"type": "text", "text": "Hi"}]
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": content}]
    assert scores_of(response) == chat_scores(client, messages, top_logprobs=2, **LETTERS)
    assert response.output_text == "".join(entry["token"] for entry in scores_of(response))
    assert (response.status, response.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert (response.instructions, response.metadata, response.service_tier) == ("Be brief.", {"a": "b"}, "flex")
    assert response.usage.total_tokens == response.usage.input_tokens + 8
    assert response.ommat_timings["media_tokens"] == 9 * 13
    assert client.responses.retrieve(response.id) == response


def test_a_stream_builds_the_unstreamed_response(respond):
    fields = {"extra": {"seed": 2, "ignore_eos": True}, "temperature": 1, "max_output_tokens": 80, "include": LOGPROBS}
    whole = respond(**fields)
    events = list(respond(stream=True, **fields))
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert [kind.removeprefix("response.") for kind, _ in groupby(event.type for event in events)] == [
        *("created", "in_progress", "output_item.added", "content_part.added", "output_text.delta"),
        *("output_text.done", "content_part.done", "output_item.done", "incomplete"),
    ]
    deltas = events[4:-4]
    assert "".join(event.delta for event in deltas) == events[-4].text == whole.output_text
    assert [entry.to_dict() for event in deltas for entry in event.logprobs] == scores_of(whole)
    assert events[-1].response.output[0].content == whole.output[0].content


def test_an_empty_answer_is_still_a_message(respond):
    response = respond(extra={"logit_bias": {END: 100}})
    assert (response.status, response.output[0].content[0].text) == ("completed", "")


def test_a_conversation_goes_on_by_id_or_by_items(client, respond):
    asked = [{"role": "user", "content": [{"type": "input_image", "image_url": data_url(picture(2))}]}]
    first = respond(asked, LETTERS, instructions="These hold once.", include=LOGPROBS)
    second = respond("And?", LETTERS, previous_response_id=first.id)
    client.responses.delete(first.id)
    by_id = respond("So?", previous_response_id=second.id, include=LOGPROBS)
    items = [*asked, *first.output, {"role": "user", "content": "And?"}, *second.output]
    by_items = respond([*items, {"role": "user", "content": "So?"}], include=LOGPROBS)
    assert scores_of(by_id) == scores_of(by_items)
    assert by_id.previous_response_id == second.id


def test_json_is_enforced_and_parsed(client, respond):
    fields = {"model": "tools", "input": "Hi", "text_format": Place, "temperature": 0}
    parsed = client.responses.parse(**fields)
    assert parsed.output_parsed == Place(city="Zürich")
    with client.responses.stream(**fields) as stream:
        assert stream.get_final_response().output_parsed == parsed.output_parsed
    assert respond([*parsed.output, {"role": "user", "content": "And?"}]).output


def test_a_function_is_called_and_its_output_may_hold_a_picture(client, respond):
    fields = {"tools": TOOLS, "tool_choice": {"type": "function", "name": "weather"}, "parallel_tool_calls": False}
    with client.responses.stream(model="tools", input="Hi", temperature=0, include=LOGPROBS, **fields) as stream:
        deltas = [event.delta for event in stream if event.type == "response.function_call_arguments.delta"]
        first = stream.get_final_response()
    [call] = first.output
    assert (call.name, json.loads(call.arguments), "".join(deltas)) == ("weather", {"city": "Zürich"}, call.arguments)

    url = data_url(picture(3))
    result = {"type": "function_call_output", "call_id": call.call_id}
    result["output"] = [{"type": "input_image", "image_url": url}]
    fields = {"tools": TOOLS, "tool_choice": "none", "include": LOGPROBS}
    by_id = respond([result], previous_response_id=first.id, **fields)
    by_items = respond([{"role": "user", "content": "Hi"}, call, result], **fields)
    called = {"id": call.call_id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
    messages = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "tool_calls": [called]},
        {"role": "tool", "tool_call_id": call.call_id, "content": [{"type": "image_url", "image_url": {"url": url}}]},
    ]
    by_chat = chat_scores(client, messages, tools=[{"type": "function", "function": WEATHER}], tool_choice="none")
    by_reference = respond([{"role": "user", "content": "Hi"}, {"id": call.id}, result], **fields)
    assert scores_of(by_id) == scores_of(by_items) == scores_of(by_reference) == by_chat


def test_a_reference_stands_for_a_stored_item_of_the_same_key(server, client, respond):
    first = respond(extra=LETTERS)
    question = {"role": "user", "content": "Hi"}
    referring = [question, {"type": "item_reference", "id": first.output[0].id}, question]
    expected = scores_of(respond([question, *first.output, question], include=LOGPROBS))
    assert scores_of(respond(referring, include=LOGPROBS)) == expected
    refused = server.call("/v1/responses", {"input": referring}, key="sk-the-key-of-team-b")
    assert (refused.error(), refused.json()["error"]["param"]) == ((404, "item_not_found"), "input[1].id")
    for unknown in ("", "msg", first.id, first.output[0].id + "0"):
        with pytest.raises(openai.NotFoundError):
            respond([{"type": "item_reference", "id": unknown}])
    client.responses.delete(first.id)
    with pytest.raises(openai.NotFoundError, match="send the item itself"):
        respond(referring)


def test_stored_objects_belong_to_one_key(server, client, respond):
    response = respond(background=True)
    with client_of(server, "sk-the-key-of-team-b") as other:
        for attempt in (
            other.responses.retrieve,
            other.responses.cancel,
            other.responses.delete,
            lambda id: other.responses.retrieve(id, stream=True),
            lambda id: other.responses.create(model="tools", input="Hi", previous_response_id=id),
        ):
            with pytest.raises(openai.NotFoundError):
                attempt(response.id)
    wait_for(lambda: client.responses.retrieve(response.id).status in ("completed", "incomplete"))
    client.responses.delete(response.id)
    for gone in (response, respond(store=False)):
        with pytest.raises(openai.NotFoundError):
            client.responses.retrieve(gone.id)

    body = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 2, "stream": True}
    headers = {"Ommat-Stream-Key": "x" * 16}
    assert server.call("/v1/chat/completions", body, key=client.api_key, headers=headers).status == 200
    assert server.call(f"/v1/chat/streams/{'x' * 16}", method="DELETE", key=other.api_key).status == 404
    headers["Last-Event-ID"] = "1"
    assert server.call("/v1/chat/completions", body, key=other.api_key, headers=headers).status == 404


def test_kept_pictures_count_against_the_store(client, respond):
    def look(padding, **fields):
        part = {"type": "input_image", "image_url": data_url(picture(1) + bytes(padding))}
        return respond([{"role": "user", "content": [part]}], **fields)

    old, *kept = (look(400_000) for _ in range(3))
    assert [client.responses.retrieve(response.id) for response in kept] == kept
    with pytest.raises(openai.NotFoundError):
        client.responses.retrieve(old.id)
    with pytest.raises(openai.BadRequestError) as refusal:
        look(2**20)
    assert refusal.value.code == "too_large_to_store"
    assert look(2**20, store=False).output_text == old.output_text


def test_wrong_and_unsupported_fields_are_named(client, respond):
    refused = {
        "truncation": {"truncation": "auto"},
        "reasoning.effort": {"reasoning": {"effort": "utmost"}},
        "text.verbosity": {"text": {"verbosity": "low"}},
        "text.format.schema": {"text": {"format": {"type": "json_schema", "name": "a"}}},
        "tools[0].type": {"tools": [{"type": "web_search"}]},
        "conversation": {"conversation": "conv_1"},
        "include[0]": {"include": ["all"]},
        "n": {"n": 2},
        "store": {"store": False, "background": True},
        "input": {"input": []},
        "input[0].type": {"input": [{"type": "compaction", "id": "cmp_1"}]},
        "input[0].content[0].type": {"input": [{"role": "user", "content": [{"type": "input_table"}]}]},
        "input[0].content[0].file_id": {
            "input": [{"role": "user", "content": [{"type": "input_image", "file_id": "f"}]}]
        },
    }
    for param, fields in refused.items():
        with pytest.raises(openai.BadRequestError) as refusal:
            respond(extra=fields)
        assert refusal.value.param == param
    foreground = respond(truncation="disabled", reasoning={"effort": None}, include=["reasoning.encrypted_content"])
    with pytest.raises(openai.BadRequestError, match="only a background"):
        client.responses.cancel(foreground.id)
    with pytest.raises(openai.BadRequestError, match="only a background"):
        client.responses.retrieve(foreground.id, stream=True)


def test_a_background_response_outlives_its_client_and_resumes(scripted):
    client, say = scripted
    say("one ")
    with client.responses.create(model="scripted", input="Hi", background=True, stream=True) as stream:
        seen = [next(stream) for _ in range(5)]
    id, last = seen[0].response.id, seen[-1].sequence_number
    assert (seen[0].response.status, seen[-1].delta) == ("queued", "one ")

    say("two ")
    wait_for(lambda: client.responses.retrieve(id).output_text == "one two ")
    rest = client.responses.retrieve(id, stream=True, starting_after=last)
    with client.responses.stream(response_id=id, starting_after=last) as helper:
        say("three", None)
        assert [event.delta for event in helper if event.type == "response.output_text.delta"] == ["two ", "three"]
        assert helper.get_final_response().output_text == "one two three"
    assert seen + list(rest) == list(client.responses.retrieve(id, stream=True))


def test_a_failure_after_the_200_is_raised(scripted):
    client, say = scripted
    say("so far", OSError("out of order"))
    with pytest.raises(openai.APIError, match="out of order"):
        list(
            client.chat.completions.create(model="scripted", messages=[{"role": "user", "content": "Hi"}], stream=True)
        )

    say("so far", OSError("out of order"))
    events = []
    with pytest.raises(openai.APIError, match="out of order"):
        events.extend(client.responses.create(model="scripted", input="Hi", stream=True))
    failed = client.responses.retrieve(events[0].response.id)
    assert (events[-1].type, events[-1].response) == ("response.failed", failed)
    assert (failed.status, failed.error.code, failed.output_text) == ("failed", "server_error", "so far")


def test_a_background_response_is_cancelled(scripted):
    client, say = scripted
    say("so far")
    id = client.responses.create(model="scripted", input="Hi", background=True).id
    wait_for(lambda: client.responses.retrieve(id).output_text)
    reader = client.responses.retrieve(id, stream=True)
    cancelled = client.responses.cancel(id)
    assert (cancelled.status, cancelled.output_text) == ("cancelled", "so far")
    assert list(reader)[-1].response == client.responses.cancel(id) == cancelled
