"""Qwen3.5's saved states as users meet them, with a template that rewrites earlier turns as the published one does."""

import base64
import json

import chat_habits
import pytest
from servers import Server
from upstreams import png

# A newline, the opening token, "assistant" with "is" as one token, a newline, and the empty reasoning.
HEADING = 1 + 1 + 8 + 1 + 4


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return chat_habits.write_model(tmp_path_factory.mktemp("model"), "qwen3.5")


@pytest.fixture(scope="module")
def ask(build, model, tmp_path_factory):
    server = Server(build / "ommat", tmp_path_factory.mktemp("server"), "--model", model, "--kv-memory", "16MiB")

    def call(messages, salt, **fields):
        body = {"messages": messages, "temperature": 0, "cache_salt": salt} | fields
        answer = server.call("/v1/chat/completions", body)
        assert answer.status == 200, answer.body
        return answer.json()

    yield call
    server.stop()


def about_a_picture(question):
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + base64.b64encode(png(1)).decode()}}
    return [{"role": "user", "content": [picture, {"type": "text", "text": question}]}]


def cached_tokens(completion):
    return completion["usage"]["prompt_tokens_details"]["cached_tokens"]


def test_a_second_turn_resumes_where_the_first_ones_messages_end(ask):
    fields = {"max_tokens": 6, "logprobs": True}
    first = ask(about_a_picture("a"), "turns", **fields)
    messages = [*about_a_picture("a"), {"role": "assistant", "content": "b"}, {"role": "user", "content": "c"}]
    second = ask(messages, "turns", **fields)
    assert cached_tokens(second) == first["usage"]["prompt_tokens"] - HEADING
    assert second["choices"] == ask(messages, "cold", **fields)["choices"]


@pytest.mark.parametrize("thinks", [False, True])
def test_choices_after_another_question_about_a_picture(ask, thinks):
    fields = {"answer_choices": ["abc", "abd", "b"], "thinking_token_budget": 5}
    fields |= {"chat_template_kwargs": {"enable_thinking": thinks}}
    cold = ask(about_a_picture("b"), f"cold {thinks}", **fields)
    ask(about_a_picture("a"), f"warm {thinks}", max_tokens=1)
    warm = ask(about_a_picture("b"), f"warm {thinks}", **fields)
    assert cached_tokens(warm) > cold["ommat_timings"]["media_tokens"] > 0
    assert (warm["choices"], warm["ommat_choices"]) == (cold["choices"], cold["ommat_choices"])


def test_the_answers_of_one_request_are_each_what_it_would_be_alone(ask):
    fields = {"max_tokens": 6, "logprobs": True}
    [alone] = ask(about_a_picture("a"), "alone", **fields)["choices"]
    assert ask(about_a_picture("a"), "three", n=3, **fields)["choices"] == [alone | {"index": i} for i in range(3)]


def test_capacity_can_be_measured(ommat, model):
    options = ["--daily-requests", 1000, "--measure", "--measure-seconds", 0, "--detail", "low", "--json"]
    assert json.loads(ommat("plan", "capacity", *options, "--model", model).stdout)["tokens_per_request"] > 64
