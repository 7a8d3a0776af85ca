"""answer_choices: scored by an upstream that is an ommat, and a JSON Schema for any other."""

import json

import pytest
from upstreams import answer, ask, frames, text_of

CHOICES = ["cat", 'a "dog"']
UNSCORED = {"answer": "cat", "probability": None, "probabilities": None, "choices_mass": None}


def scored(mass=0.5):
    return {"answer": "cat", "probability": 0.75, "probabilities": {"cat": 0.75, 'a "dog"': 0.25}, "choices_mass": mass}


def says(*texts, **extra):
    *events, usage, done = answer(*texts)
    return lambda call: call.stream(*frames([*events, usage | extra, done]))


def events_of(reply):
    assert reply.status == 200, reply.body
    return [json.loads(line[6:]) for line in reply.body.decode().split("\n") if line.startswith("data: {")]


@pytest.fixture
def peer(new_mock):
    mock = new_mock(owned_by="ommat")
    mock.script = says("cat", ommat_choices=scored())
    return mock


def test_another_server_is_constrained_and_unwrapped(front, mock):
    for texts in (['{"ans', 'wer": "cat"}\n'], ['"cat"'], [" cat"]):
        mock.script = says(*texts)
        reply = ask(front, "Which?", answer_choices=CHOICES, max_tokens=1, stop="}")
        assert (text_of(reply), reply.json()["ommat_choices"]) == ("cat", UNSCORED)
    body = mock.calls[0].body
    assert body["response_format"]["json_schema"]["schema"] == {
        "type": "object",
        "properties": {"answer": {"type": "string", "enum": CHOICES}},
        "required": ["answer"],
        "additionalProperties": False,
    }
    assert not {"answer_choices", "stop"} & body.keys()
    assert body["temperature"] == 0 and body["max_tokens"] >= len(json.dumps({"answer": CHOICES[1]}))


@pytest.mark.parametrize("text", ["bird", '{"answer": "Cat"}', '{"answer": "ca', ""])
def test_an_answer_outside_the_choices_is_an_error_and_is_not_asked_again(ommat, mock, text):
    mock.script = says(text)
    done = ommat("generate", "--upstream", mock.url, "--choices", "cat,dog", "Which?", code=1)
    assert (done.stdout, len(mock.calls)) == ("", 1)
    assert "none of the choices" in done.stderr


def test_an_ommat_scores_them_on_every_route(serve, peer):
    front = serve(peer.url)
    assert ask(front, "Which?", answer_choices=CHOICES).json()["ommat_choices"] == scored()
    assert peer.calls[0].body["answer_choices"] == CHOICES and "response_format" not in peer.calls[0].body

    for usage in (False, True):
        chunks = events_of(
            ask(front, "?", answer_choices=CHOICES, stream=True, stream_options={"include_usage": usage})
        )
        assert chunks[-1]["ommat_choices"] == scored()
        assert [choice["finish_reason"] for chunk in chunks for choice in chunk["choices"]] == [None, None, "stop"]

    body = {"input": "Which?", "answer_choices": CHOICES}
    assert front.call("/v1/responses", body).json()["ommat_choices"] == scored()
    assert events_of(front.call("/v1/responses", body | {"stream": True}))[-1]["response"]["ommat_choices"] == scored()


def test_generate_prints_the_answer_apart_from_the_probabilities(ommat, peer):
    call = ["generate", "--upstream", peer.url, "--choices", ",".join(CHOICES), "Which?"]
    done = ommat(*call)
    assert (done.stdout, done.stderr.split("\n")) == ("cat\n", [" 75.0%  cat", ' 25.0%  a "dog"', ""])
    assert json.loads(ommat(*call, "--json").stdout)["ommat_choices"] == scored()
    peer.script = says("cat", ommat_choices=scored(mass=0.05))
    assert "only 5% of the probability mass" in ommat(*call).stderr


def test_unfit_choices_are_refused(front, mock):
    tool = {"type": "function", "function": {"name": "f"}}
    lists = {"give 2 to 256": ["a"], "choice 2 is empty": ["a", " "], "choice 3 repeats choice 1": ["a", "b", "a "]}
    lists |= {"is 0": [], "the limit is 256": ["a", "b" * 257], "257 items": [str(i) for i in range(257)]}
    cases = {words: {"answer_choices": choices} for words, choices in lists.items()}
    others = {"a schema": {"response_format": {"type": "json_object"}}, "tools": {"tools": [tool]}}
    others |= {"n above 1": {"n": 2}, "log-probabilities": {"logprobs": True}}
    cases |= {words: {"answer_choices": CHOICES} | fields for words, fields in others.items()}
    for words, fields in cases.items():
        reply = ask(front, "Which?", **fields)
        assert reply.status == 400 and words in reply.json()["error"]["message"]
    assert mock.calls == []
