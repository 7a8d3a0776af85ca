"""Compares a chat completion with an answer that the oracle gave."""

import pytest


def recorded_logprobs(step):
    """Maps each token's bytes, in hexadecimal, to its log-probability, the likeliest first."""
    return {token: float(value) for token, value in (pair.split(":") for pair in step.split())}


def top_logprobs(entry):
    return {bytes(top["bytes"]).hex(): top["logprob"] for top in entry["top_logprobs"]}


def assert_is_the_oracles(completion, reference):
    choice = completion["choices"][0]
    assert choice["finish_reason"] == reference["finish_reason"]
    assert choice["message"]["content"] == reference["text"].removeprefix(" ")
    assert completion["usage"]["completion_tokens"] == len(reference["steps"])
    # The token that ends an answer has no entry.
    steps = reference["steps"][: -1 if reference["finish_reason"] == "stop" else None]
    for ours, step in zip(choice["logprobs"]["content"], steps, strict=True):
        wanted, found = recorded_logprobs(step), top_logprobs(ours)
        assert bytes(ours["bytes"]).hex() == next(iter(wanted))
        assert {token: found.get(token) for token in wanted} == pytest.approx(wanted, abs=0.002)
