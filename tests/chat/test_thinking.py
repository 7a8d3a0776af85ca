"""Reasoning has its own cap and field, and choices, schemas and tools apply to what follows it."""

import json
from contextlib import ExitStack
from functools import cache

import chat_habits
import pyarrow.parquet
import pytest
from chat_habits import ID
from servers import Server, chat
from upstreams import png

A = ord("a")
END = ID["<|end|>"]
# "<think>\n" is in the prompt, and "\n</think>\n\n" follows the text.
CLOSING_TOKENS = 3


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return cache(lambda habit, template=None: chat_habits.write_model(tmp_path_factory.mktemp("m"), habit, template))


@pytest.fixture(scope="module")
def ask(build, model, tmp_path_factory):
    with ExitStack() as running:

        @cache
        def serve(habit, template):
            flags = ("--model", model(habit, template), "--threads", 1, "--kv-memory", "64MiB")
            server = Server(build / "ommat", tmp_path_factory.mktemp("server"), *flags)
            running.callback(server.stop)
            return server

        def ask(habit, template=None, *, thinks=None, cap=5, favour=(A,), **fields):
            fields["logit_bias"] = {str(token): 100 - 20 * place for place, token in enumerate(favour)}
            if thinks is not None:
                fields["chat_template_kwargs"] = {"enable_thinking": thinks}
            body = chat(ignore_eos=False, thinking_token_budget=cap) | fields
            answer = serve(habit, template).call("/v1/chat/completions", body)
            assert answer.status == 200, answer.body
            return answer.json()

        yield ask


def said(completion):
    message = completion["choices"][0]["message"]
    return message.get("reasoning_content") or "", message["content"]


@pytest.mark.parametrize(
    ("habit", "thinks", "reasoning"),
    [
        ("qwen3.5", None, ""),
        ("qwen3.5", True, "aaaaa"),
        ("qwen3-vl-thinking", None, "aaaaa"),
        ("qwen3-vl-thinking", False, ""),
        ("qwen3-vl", True, ""),
        ("gemma-4", None, ""),
    ],
)
def test_it_is_off_where_the_model_allows_and_the_answer_keeps_its_own_cap(ask, habit, thinks, reasoning):
    completion = ask(habit, thinks=thinks)
    assert said(completion) == (reasoning, "aaaa")
    thought = len(reasoning) + CLOSING_TOKENS if reasoning else 0
    assert completion["usage"]["completion_tokens"] == thought + 4
    assert completion["usage"]["completion_tokens_details"]["reasoning_tokens"] == thought


def test_effort_sets_the_cap(ask):
    assert said(ask("qwen3.5", cap=None, reasoning_effort="low")) == ("a" * 256, "aaaa")


@pytest.mark.parametrize("habit", ["qwen3.5", "gemma-4"])
@pytest.mark.parametrize("thinks", [False, True])
def test_no_tag_can_stand_in_the_answer(ask, habit, thinks):
    tags = ["</think>", "<think>"] if habit == "qwen3.5" else ["<channel|>", "<|channel>"]
    assert said(ask(habit, thinks=thinks, favour=[*map(ID.get, tags), A])) == ("", "aaaa")


def test_a_turn_that_would_end_inside_the_reasoning_goes_on_to_an_answer(ask):
    schema = {"type": "json_schema", "json_schema": {"name": "n", "schema": {"const": 7}}}
    assert said(ask("qwen3.5", thinks=True, favour=[END], response_format=schema)) == ("", "7")


def test_a_schema_holds_the_answer_and_not_the_reasoning(ask):
    schema = {"type": "json_schema", "json_schema": {"name": "n", "schema": {"enum": [[1], [2]]}}}
    reasoning, text = said(ask("qwen3-vl-thinking", response_format=schema, max_tokens=20))
    assert reasoning == "aaaaa" and json.loads(text) in ([1], [2])


@pytest.mark.parametrize(
    ("habit", "start", "whole"),
    [
        ("qwen3.5", chat_habits.SWITCH, "{{ '<think>\naaaaa\n</think>\n\n' }}"),
        ("gemma-4", "'assistant\n' if", "'assistant\n<|channel>thought\naaaaa<channel|>' if"),
    ],
)
def test_choices_are_scored_after_the_reasoning(ask, habit, start, whole):
    """The same tokens, written out in the prompt of a model that does not think, must give the same bits."""
    template = chat_habits.HABITS[habit][1].replace(start, whole).replace(" if enable_thinking", "")
    thought = ask(habit, thinks=True, answer_choices=["cat", "dog"])
    written = ask(habit, template, answer_choices=["cat", "dog"])
    assert said(thought)[0] == "aaaaa" and said(written)[0] == ""
    assert thought["ommat_choices"] == written["ommat_choices"]
    assert thought["ommat_choices"] != ask(habit, answer_choices=["cat", "dog"])["ommat_choices"]


@pytest.mark.parametrize("habit", chat_habits.HABITS)
def test_a_call_follows_the_reasoning_and_its_result_can_come_back(ask, habit):
    unit = {"type": "object", "properties": {"unit": {"enum": ["C"]}, "days": {"const": 2}}}
    tools = [{"type": "function", "function": {"name": "get", "parameters": unit | {"required": ["unit", "days"]}}}]
    forced = {"type": "function", "function": {"name": "get"}}
    first = ask(habit, thinks=True, tools=tools, tool_choice=forced, max_tokens=150)["choices"][0]
    (call,) = first["message"]["tool_calls"]
    assert first["finish_reason"] == "tool_calls" and not first["message"]["content"]
    assert json.loads(call["function"]["arguments"]) == {"unit": "C", "days": 2}

    def prompt_tokens(result):
        history = [
            *chat()["messages"],
            first["message"],
            {"role": "tool", "tool_call_id": call["id"], "content": result},
        ]
        return ask(habit, tools=tools, messages=history)["usage"]["prompt_tokens"]

    assert prompt_tokens("1234567") == prompt_tokens("1") + 6


def test_a_keys_limit_counts_the_cap_on_reasoning(build, model, tmp_path):
    flags = ("--model", model("qwen3.5"), "--threads", 1, "--kv-memory", "64MiB")
    server = Server(build / "ommat", tmp_path, *flags, config="[limits]\ntpm = 200")
    statuses = [server.call("/v1/chat/completions", chat(reasoning_effort=e)).status for e in ("none", "low")]
    server.stop()
    assert statuses == [200, 429]


def test_generate_keeps_reasoning_off_standard_output(ommat, model):
    command = ("generate", "--model", model("qwen3.5"), "--choices", "cat,dog", "--max-thinking-tokens", 9, "Which?")
    reasoning, text = said(json.loads(ommat(*command, "--thinking", "on", "--json").stdout))
    done = ommat(*command, "--thinking", "on")
    assert reasoning and reasoning in done.stderr and done.stdout == text + "\n"
    assert "does not think" in ommat("generate", "--model", model("qwen3-vl"), "--thinking", "on", *command[3:]).stderr


def test_a_job_keeps_reasoning_in_a_column_of_its_own(ommat, model, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.png").write_bytes(png(1))
    command = ("label", tmp_path / "in", "--out", tmp_path / "out", "--model", model("qwen3.5"), "--prompt", "Which?")
    command += ("--choices", "cat,dog", "--max-thinking-tokens", 9)
    ommat(*command, "--thinking", "on")
    (row,) = pyarrow.parquet.read_table(tmp_path / "out" / "labels.parquet").to_pylist()
    assert row["answer"] in ("cat", "dog") and row["reasoning_content"]
    assert "--thinking" in ommat(*command, code=2).stderr
