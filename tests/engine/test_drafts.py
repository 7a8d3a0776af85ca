"""Drafts through the front ends: fewer passes, and the same answers."""

import json
import string

import pytest
from documents import Pdf
from ommat import BadInputError, Model
from scripted_models import write_scripted_model

ALPHABET = string.ascii_lowercase + " " + string.ascii_uppercase
SCHEMA = {
    "type": "object",
    "properties": {"the_first_of_two": {"type": "boolean"}, "and_the_second": {"enum": ["cash only", "by card"]}},
    "required": ["the_first_of_two", "and_the_second"],
    "additionalProperties": False,
}


@pytest.fixture(scope="module")
def reciter(tmp_path_factory):
    return write_scripted_model(tmp_path_factory.mktemp("reciter") / "model", ALPHABET)


def both_ways(ommat, model, *arguments):
    """The answer's text, and how many of its tokens came from drafts."""
    flags = ["generate", "--model", model, "--json", "--top-logprobs", 2, *arguments]
    drafted, plain = (json.loads(ommat(*flags, *more).stdout) for more in ([], ["--no-drafts"]))
    assert drafted["choices"] == plain["choices"]
    assert drafted["usage"] == plain["usage"]
    assert plain["ommat_timings"]["drafted_tokens"] == plain["ommat_timings"]["accepted_tokens"] == 0
    return drafted["choices"][0]["message"]["content"], drafted["ommat_timings"]["accepted_tokens"]


@pytest.mark.parametrize("layer", ["right", "wrong"])
def test_a_pages_text_layer_is_drafted_from(ommat, reciter, tmp_path, layer):
    first, second = (ALPHABET if layer == "right" else ALPHABET[::-1]).split()
    content = f"BT /F 9 Tf 10 70 Td ({first}) Tj 0 -20 Td ({second}) Tj ET"
    (tmp_path / "page.pdf").write_bytes(Pdf().page(content, (200, 100)).bytes())
    text, accepted = both_ways(ommat, reciter, "--file", tmp_path / "page.pdf", "--detail", "low", "?")
    assert text == ALPHABET
    assert accepted > len(ALPHABET) * 2 / 3 if layer == "right" else accepted < 3


def test_what_a_schema_forces_is_drafted(ommat, tiny_model, tmp_path):
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA))
    sampled = ["--temperature", 1, "--seed", 3]
    text, accepted = both_ways(ommat, tiny_model("vision"), "--schema", tmp_path / "schema.json", *sampled, "Hi")
    assert list(json.loads(text)) == SCHEMA["required"]
    assert accepted > len(text) / 2


def test_the_prompt_is_drafted_from_unless_python_says_no(reciter):
    with Model(reciter) as model, Model(reciter, no_drafts=True) as plain_model:
        drafted, plain = (one.generate(f"Copy {ALPHABET}") for one in (model, plain_model))
    assert drafted.text == plain.text == ALPHABET
    assert drafted.usage.drafted_tokens >= drafted.usage.accepted_tokens > len(ALPHABET) * 2 / 3
    assert plain.usage.drafted_tokens == 0
    with pytest.raises(BadInputError, match="no_drafts"):
        Model(reciter, no_drafts="yes")
