"""Chat completions, through the official Python client."""

import json
from typing import Literal

import openai
import pydantic
import pytest
from openai_clients import FIXED, WEATHER, client_of, data_url, picture, scripted_site
from tiny_models import END

HI = [{"role": "user", "content": "Hi"}]
TOOLS = [{"type": "function", "function": WEATHER}]
A, B = ord("a"), ord("b")  # the tiny tokenizer's first ids are the bytes


class Place(pydantic.BaseModel):
    city: Literal["Zürich"]


@pytest.fixture(scope="module")
def server(start_server):
    server = start_server(model="tools", config='[media]\nallow_networks = ["127.0.0.1/32"]')
    yield server
    server.stop()


@pytest.fixture(scope="module")
def client(server):
    with client_of(server) as client:
        yield client


@pytest.fixture(scope="module")
def chat(client):
    def create(messages=HI, extra=None, **fields):
        fields = {"max_tokens": 8, "temperature": 0} | fields
        return client.chat.completions.create(model="tools", messages=messages, extra_body=extra, **fields)

    return create


def text_of(completion):
    return completion.choices[0].message.content


def image(url, **more):
    return {"type": "image_url", "image_url": {"url": url} | more}


def test_the_model_is_listed_and_found_by_its_name_or_last_part(client, server):
    [model] = client.models.list()
    assert model.id.endswith("tools")
    assert client.models.retrieve(model.id) == client.models.retrieve("tools") == model
    assert server.call("/v1/chat/completions", {"messages": HI, "max_tokens": 1}).json()["model"] == model.id
    with pytest.raises(openai.NotFoundError) as refusal:
        client.chat.completions.create(model="gpt-4o", messages=HI)
    assert refusal.value.code == "model_not_found"
    assert model.id in refusal.value.message


def test_generate_gives_the_same_answer(chat, ommat, tiny_model, tmp_path):
    (tmp_path / "a.png").write_bytes(picture(1))
    flags = ["--max-tokens", 30, "--temperature", 0.8, "--top-k", 40, "--top-p", 0.9, "--seed", 7, "--top-logprobs", 3]
    flags += ["--model", tiny_model("tools"), "--system", "Be brief.", "--image", tmp_path / "a.png"]
    printed = json.loads(ommat("generate", "--json", *flags, "Hi").stdout)
    content = [image(data_url(picture(1))), {"type": "text", "text": "Hi"}]
    messages = [{"role": "developer", "content": "Be brief."}, {"role": "user", "content": content}]
    fields = {"max_tokens": 30, "temperature": 0.8, "top_p": 0.9, "seed": 7, "logprobs": True, "top_logprobs": 3}
    served = chat(messages, {"top_k": 40, "cache_salt": "cold"}, **fields).to_dict()
    assert served["choices"] == printed["choices"]
    assert served["usage"] == printed["usage"]
    assert served["ommat_timings"].keys() == printed["ommat_timings"].keys()


def test_a_stream_joins_to_the_unstreamed_answer(chat):
    fields = {"n": 3, "temperature": 1.5, "seed": -4, "max_tokens": 80, "logprobs": True, "top_logprobs": 2}
    whole = chat(**fields)
    *chunks, totals = chat(stream=True, stream_options={"include_usage": True}, **fields)
    assert len({choice.message.content for choice in whole.choices}) == 3
    for choice in whole.choices:
        pieces = [piece for chunk in chunks for piece in chunk.choices if piece.index == choice.index]
        assert pieces[0].delta.role == "assistant"
        assert "".join(piece.delta.content or "" for piece in pieces) == choice.message.content
        assert [entry for p in pieces if p.logprobs for entry in p.logprobs.content] == choice.logprobs.content
        assert [piece.finish_reason for piece in pieces] == [None] * (len(pieces) - 1) + [choice.finish_reason]
    assert {(chunk.id, chunk.created, chunk.usage) for chunk in chunks} == {(totals.id, totals.created, None)}
    assert totals.choices == []
    assert totals.usage.total_tokens == whole.usage.total_tokens


def test_babbled_bytes_become_the_text_that_python_makes_of_them(chat):
    high_bytes = dict.fromkeys(range(0x80, 0xF8), 100)
    [choice] = chat(temperature=1, seed=1, max_tokens=300, logprobs=True, logit_bias=high_bytes).choices
    said = bytes(byte for entry in choice.logprobs.content for byte in entry.bytes)
    assert len(said) == 300
    assert choice.message.content == said.decode(errors="replace")
    assert said.decode(errors="ignore"), "some bytes should make whole characters"


def test_usage_and_caps(chat):
    completion = chat(max_tokens=2, max_completion_tokens=5, logit_bias={A: 100}, service_tier="flex")
    assert (text_of(completion), completion.choices[0].finish_reason) == ("aaaaa", "length")
    assert completion.service_tier == "flex"
    prompt = len("<user:Hi>\nassistant:") - 1  # the brackets are the begin and end tokens, and "is" is one token
    assert (completion.usage.prompt_tokens, completion.usage.completion_tokens) == (prompt, 5)
    assert chat().usage.prompt_tokens_details.cached_tokens > 0
    assert chat(extra={"cache_salt": "new"}).usage.prompt_tokens_details.cached_tokens == 0
    assert chat(logit_bias={END: 100}).choices[0].finish_reason == "stop"
    assert chat(logit_bias={END: 100}, extra={"ignore_eos": True}).usage.completion_tokens == 8


@pytest.mark.parametrize("penalty", ["frequency_penalty", "presence_penalty"])
def test_penalties_reach_the_sampler(chat, penalty):
    assert text_of(chat(logit_bias={A: 100, B: 100}, max_tokens=40, **{penalty: 2})) != text_of(
        chat(logit_bias={A: 100, B: 100}, max_tokens=40, **{penalty: -2})
    )


def test_seeds_and_stop_strings(chat):
    fields = {"temperature": openai.omit, "max_tokens": 40, "logit_bias": dict.fromkeys(range(A, A + 26), 100)}
    assert text_of(chat(**fields)) != text_of(chat(**fields))
    text = text_of(chat(seed=3, **fields))
    for stop in (text[20:23], ["?", text[20:23]]):
        [choice] = chat(seed=3, stop=stop, **fields).choices
        assert (choice.message.content, choice.finish_reason) == (text[: text.index(text[20:23])], "stop")
        assert choice.stop_reason == text[20:23]


def test_a_picture_is_the_same_by_either_kind_of_url(chat):
    def look(url, **more):
        return chat([{"role": "user", "content": [image(url, **more)]}], logprobs=True)

    with scripted_site() as site:
        assert look(f"{site.url}/2.png").choices == look(data_url(picture(2))).choices
        assert look(f"{site.url}/3.png").choices != look(data_url(picture(2))).choices
    # Nine tokens a tile; `high` cuts the picture 4 x 3, and adds the overview.
    assert look(data_url(picture(2)), detail="low").ommat_timings["media_tokens"] == 9
    assert look(data_url(picture(2)), detail="high").ommat_timings["media_tokens"] == 9 * 13


@pytest.mark.filterwarnings("ignore:Pydantic serializer")  # about the client's own parsed message
def test_json_is_enforced_and_parsed(client, chat):
    fields = {"model": "tools", "messages": HI, "seed": 1, "response_format": Place}
    parsed = client.chat.completions.parse(**fields).choices[0].message
    assert parsed.parsed == Place(city="Zürich")
    with client.chat.completions.stream(**fields) as stream:
        assert "".join(event.delta for event in stream if event.type == "content.delta") == parsed.content
        assert stream.get_final_completion().choices[0].message.parsed == parsed.parsed
    assert chat([*HI, parsed, *HI]).choices
    assert json.loads(text_of(chat(response_format={"type": "json_object"}, logit_bias={ord("}"): 100}))) == {}


@pytest.mark.parametrize("choice", ["required", {"type": "function", "function": {"name": "weather"}}])
def test_a_tool_is_called_and_its_result_may_hold_a_picture(client, chat, choice):
    fields = {"tools": TOOLS, "tool_choice": choice, "parallel_tool_calls": False, "max_tokens": 200, "temperature": 0}
    [whole] = chat(**fields).choices
    [call] = whole.message.tool_calls
    assert (whole.finish_reason, whole.message.content, call.function.name) == ("tool_calls", None, "weather")
    assert json.loads(call.function.arguments) == {"city": "Zürich"}

    with client.chat.completions.stream(model="tools", messages=HI, **fields) as stream:
        message = stream.get_final_completion().choices[0].message
    [streamed] = message.tool_calls
    assert (streamed.function.name, streamed.function.arguments) == ("weather", call.function.arguments)
    assert streamed.id != call.id

    result = {"role": "tool", "tool_call_id": streamed.id, "content": [image(data_url(picture(4)))]}
    after = chat([*HI, message, result], tools=TOOLS, tool_choice="none")
    assert after.ommat_timings["media_tokens"] == 9
    assert after.choices[0].message.tool_calls is None


def test_fields_that_change_nothing_pass(chat):
    harmless = {"user": "u", "metadata": {"a": "b"}, "safety_identifier": "s", "prompt_cache_key": "k", "store": True}
    harmless |= {"modalities": ["text"], "min_p": 0.0, "repetition_penalty": 1.0, "reasoning_effort": "none"}
    harmless |= {"response_format": {"type": "text"}, "tools": [], "top_logprobs": 0, "top_k": -1, "n": 1}
    harmless |= {"chat_template_kwargs": {"enable_thinking": False}, "spaces_between_special_tokens": False}
    harmless |= {"prediction": {"type": "content", "content": "Hello"}}
    nulls = dict.fromkeys([*harmless, "audio", "stop", "seed", "stream", "stream_options", "logit_bias", "unheard_of"])
    assert chat(extra=harmless).choices == chat(extra=nulls).choices == chat().choices


def test_history_passes_as_clients_send_it_back(chat):
    function = {"name": "weather", "arguments": "{}"}
    call = {"id": "c", "type": "function", "function": function}
    plain = [HI[0], {"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "c", "content": "A"}]
    said = {"name": "agent", "reasoning_content": "Hm.", "thinking_blocks": [], "images": [], "function_call": None}
    said |= {"provider_specific_fields": {"refusal": None}, "tool_calls": [call | {"index": 0, "extra_content": {}}]}
    adorned = [plain[0] | {"name": "Ann"}, plain[1] | said, plain[2] | {"name": "weather", "cache_control": {}}]
    assert chat(adorned, logprobs=True).choices == chat(plain, logprobs=True).choices


def test_a_cap_past_the_context_stops_at_the_context(chat):
    for cap in (1024, 100_000):
        completion = chat([{"role": "user", "content": "x" * 990}], {"ignore_eos": True}, max_tokens=cap)
        assert (completion.usage.total_tokens, completion.choices[0].finish_reason) == (1024, "length")


def test_min_p_and_the_repetition_penalty_reach_the_sampler(chat):
    assert text_of(chat(extra={"min_p": 1}, temperature=2, seed=1)) == text_of(chat())
    assert text_of(chat(temperature=2, seed=1)) != text_of(chat())
    fields = {"logit_bias": {A: 100, B: 100}, "max_tokens": 40}
    assert text_of(chat(extra={"repetition_penalty": 50}, **fields)) != text_of(chat(**fields))


def with_part(part):
    return {"messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}, part]}]}


WRONG_VALUES = {
    "audio": [{"voice": "alloy", "format": "wav"}],
    "modalities": [["text", "audio"]],
    "web_search_options": [{}],
    "reasoning_effort": ["utmost"],
    "functions": [[WEATHER]],
    "min_p": [1.1],
    "repetition_penalty": [0],
    "answer_choices": [["a"], "a,b"],
    "temprature": [0],
    "temperature": [-0.1, 2.1, "1", True],
    "top_p": [1.5],
    "top_k": [-2, 0.5],
    "n": [0, 17],
    "max_tokens": [0, 2**64, 1e300],
    "seed": [1.5, 2**64],
    "stop": [3, "", "x" * 257, ["x"] * 17],
    "stream": ["yes"],
    "top_logprobs": [2, 21],
    "messages": [[], None, "Hi"],
    "model": [4],
    "service_tier": ["gold"],
    "tool_choice": ["required", "any", {"type": "function", "function": {"name": "absent"}}],
}
REFUSED = [({name: value}, name) for name, values in WRONG_VALUES.items() for value in values] + [
    ({"logit_bias": {"a": 1}}, "logit_bias.a"),
    ({"logit_bias": {"1": 101}}, "logit_bias.1"),
    ({"metadata": {"a": 1}}, "metadata.a"),
    ({"stream_options": {"more": 1}}, "stream_options.more"),
    ({"response_format": {"type": "json_schema", "json_schema": FIXED}}, "response_format.json_schema.schema"),
    ({"tools": [{"type": "custom"}]}, "tools[0].type"),
    ({"tools": TOOLS * 2}, "tools[1]"),
    ({"tools": [{"type": "function", "function": {"name": 'a"b'}}]}, "tools[0].function.name"),
    ({"messages": [None]}, "messages[0]"),
    ({"messages": [{"role": "king", "content": "Hi"}]}, "messages[0].role"),
    ({"messages": [{"role": "user"}]}, "messages[0].content"),
    ({"messages": [HI[0] | {"name": "A" * 257}]}, "messages[0].name"),
    ({"messages": [HI[0] | {"weight": 2}]}, "messages[0].weight"),
    ({"chat_template_kwargs": {"add_vision_id": True}}, "chat_template_kwargs.add_vision_id"),
    ({"messages": [{"role": "tool", "content": "Hi"}]}, "messages[0].tool_call_id"),
    (with_part({"type": "audio_url"}), "messages[0].content[1].type"),
    (with_part({"type": "video_url"}), "messages[0].content[1].video_url.url"),
    (with_part({"type": "video_url", "video_url": {"fps": 0}}), "messages[0].content[1].video_url.fps"),
    (with_part({"type": "video_url", "video_url": {"start": 2, "end": 1}}), "messages[0].content[1].video_url.end"),
    (with_part({"type": "input_audio", "input_audio": {"data": "@"}}), "messages[0].content[1].input_audio.data"),
    (with_part({"type": "file", "file": {"file_id": "file-1"}}), "messages[0].content[1].file.file_id"),
    (with_part(image("data:;base64,", detail="sharp")), "messages[0].content[1].image_url.detail"),
    (with_part(image("data:image/png;base64,@")), "messages[0].content[1].image_url.url"),
]


def test_wrong_and_unsupported_fields_are_named(chat):
    for fields, param in REFUSED:
        with pytest.raises(openai.BadRequestError) as refusal:
            chat(extra=fields)
        assert refusal.value.param == param, fields
        assert refusal.value.body["message"].startswith(f"{param}: ")


def test_a_picture_is_never_read_from_a_file(chat, tmp_path):
    file = tmp_path / "a.png"
    file.write_bytes(picture(1))
    for url in (str(file), file.as_uri()):
        with pytest.raises(openai.BadRequestError, match="must be an http, https or data: URL"):
            chat(extra=with_part(image(url)))


def test_a_stream_that_cannot_start_gets_a_400(chat):
    with pytest.raises(openai.BadRequestError, match=r"messages\[0\]\.content\[1\]"):
        chat(stream=True, extra=with_part(image(data_url(picture(1)[:200]))))
    with pytest.raises(openai.BadRequestError) as refusal:
        chat([{"role": "user", "content": "x" * 2000}], stream=True)
    assert refusal.value.code == "context_length_exceeded"


def test_what_only_the_model_can_refuse(chat):
    with pytest.raises(openai.BadRequestError, match="99999"):
        chat(logit_bias={99999: 1})
    with pytest.raises(openai.BadRequestError, match="schema"):
        chat(response_format={"type": "json_schema", "json_schema": {"name": "a", "schema": {"type": "colour"}}})


@pytest.mark.parametrize("model", ["vision", "llama3"])
def test_a_model_without_a_tool_format_calls_only_when_it_must(start_server, model):
    server = start_server(model=model)
    with client_of(server) as client:

        def ask(messages=HI, max_tokens=8, **fields):
            fields |= {"model": model, "temperature": 0, "logprobs": True}
            return client.chat.completions.create(messages=messages, max_tokens=max_tokens, **fields).choices[0]

        assert ask(tools=TOOLS) == ask()
        for choice in ("required", {"type": "function", "function": {"name": "weather"}}):
            forced = ask(tools=TOOLS, tool_choice=choice, max_tokens=100)
            [call] = forced.message.tool_calls
            assert (forced.finish_reason, forced.message.content, call.function.name) == ("tool_calls", None, "weather")
            assert json.loads(call.function.arguments) == {"city": "Zürich"}
        result = {"role": "tool", "tool_call_id": call.id, "content": "Rain"}
        as_text = [{"role": "assistant", "content": f"weather({call.function.arguments})"}]
        as_text += [{"role": "user", "content": "Result of weather:\n\nRain"}]
        assert ask([*HI, forced.message, result], tools=TOOLS) == ask(HI + as_text)
    server.stop()


def test_bodies_that_are_no_request(server):
    bodies = {
        b"": "not valid JSON",
        b'{"a": "\xff"}': "not valid JSON",
        b"[]": "must be a JSON object",
        b"[" * 65: "64 levels",
        json.dumps({"a": [0] * 500_000}).encode(): "500000 values",
        json.dumps(dict.fromkeys(range(1025))).encode(): "1024 members",
    }
    for body, words in bodies.items():
        answer = server.call("/v1/chat/completions", body)
        assert answer.status == 400
        assert words in answer.json()["error"]["message"]
    answer = server.call("/v1/chat/completions")
    assert (answer.status, answer.headers["allow"]) == (405, "POST")
    assert server.call("/v1/embeddings", {}).error() == (404, "unknown_url")


def test_only_a_keyed_stream_has_ids_and_can_be_replayed(server):
    def post(headers, **fields):
        body = {"messages": HI, "max_tokens": 20, "stream": True} | fields
        return server.call("/v1/chat/completions", body, headers=headers)

    def events(answer):
        return [[line for line in event.split(b"\n") if line[:1] != b":"] for event in answer.body.split(b"\n\n")[:-1]]

    assert all(line.startswith(b"data: ") for [line] in events(post({})))
    key = {"Ommat-Stream-Key": "a-key_of.16~chars"}
    first = events(post(key))
    assert [id_line for id_line, _ in first] == [b"id: %d" % (i + 1) for i in range(len(first))]
    assert first[-1][1] == b"data: [DONE]"
    assert events(post(key | {"Last-Event-ID": "2"})) == first[2:]
    assert server.call("/v1/chat/streams/a-key_of.16~chars", method="DELETE").status == 200
    assert post(key | {"Last-Event-ID": "2"}).error() == (404, "stream_not_found")

    assert post(key, stream=False).status == 400
    assert post(key | {"Last-Event-ID": "x"}).status == 400
    assert post({"Last-Event-ID": "2"}).status == 400
    for token in ("x" * 15, "x" * 129, "x" * 15 + "/"):
        assert post({"Ommat-Stream-Key": token}).json()["error"]["param"] == "Ommat-Stream-Key"
