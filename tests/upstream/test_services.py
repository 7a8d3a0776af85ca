"""Jobs and requests through mocks that are as strict as the real services."""

import io
import json
import time

import numpy as np
import pytest
from labelling import Job, number_of, write_photos
from PIL import Image, ImageOps
from services import (
    SERVICES,
    THOUGHT_TOKENS,
    Gemini,
    LlamaServer,
    NewerOpenAI,
    OlderOpenAI,
    Ollama,
    Vllm,
    pictures_of,
    scored_token,
)
from upstreams import answer, ask, chunk, frames, picture_part, png, text_of


@pytest.fixture
def start(running):
    return lambda kind: running.enter_context(kind())


@pytest.fixture
def job(build, running, tmp_path):
    job = Job(build / "ommat", tmp_path / "out")
    running.enter_context(job.mock)
    return job


@pytest.fixture
def photos(tmp_path):
    return write_photos(tmp_path / "photos", 3)


def flags_of(service):
    return ["--upstream", service.url + service.base, "--model", service.name]


def generate(ommat, service, *flags, **options):
    return ommat("generate", *flags_of(service), *flags, "Which?", **options)


def refused_in(log):
    return sorted(line.split("'")[1] for line in log.splitlines() if ": refuses '" in line)


REFUSED = {
    OlderOpenAI: ["service_tier"],
    NewerOpenAI: ["max_tokens", "temperature"],
    Gemini: ["seed", "service_tier"],
}


@pytest.mark.parametrize("kind", SERVICES)
def test_label_works_at_the_defaults_and_each_field_is_refused_once(job, start, photos, kind):
    service = start(kind)
    service.reply = lambda call: str(number_of(call))
    done = job.run(photos, *flags_of(service), "--in-flight", 1)
    job.assert_whole(3)
    assert refused_in(done.stderr) == REFUSED.get(kind, [])
    assert len(service.calls) == 3 + len(REFUSED.get(kind, []))
    assert {body["max_completion_tokens" if kind is NewerOpenAI else "max_tokens"] for body in service.accepted} == {
        512
    }


@pytest.mark.parametrize("kind", SERVICES)
def test_choices_get_probabilities_where_there_are_log_probabilities(job, start, photos, kind):
    service = start(kind)
    service.reply, service.likeliest = lambda call: "cat", {"cat": {"cat": 0.6, "dog": 0.2, "bird": 0.1}}
    done = job.run(photos, *flags_of(service), "--choices", "cat,dog")
    assert job.column("answer") == ["cat"] * 3
    is_scored = kind not in (NewerOpenAI, Gemini)
    assert job.column("probability") == [pytest.approx(0.75) if is_scored else None] * 3
    assert job.column("choices_mass") == [pytest.approx(0.8) if is_scored else None] * 3
    assert done.stderr.count("choices get no probabilities") == (not is_scored)


@pytest.mark.parametrize(
    ("tokens", "masses"),
    [
        # "red" and "t" each begin two choices, and the closing quote tells nothing more.
        ([('":"', {}), ("tan", {"tan": 0.5, "red": 0.2, "t": 0.1}), ('"}', {'"}': 0.5})], [0.1, 0.1, 0.55, 0.05]),
        (
            [('":', {}), ('"red', {'"red': 0.6, '"tan': 0.3, '"': 0.1}), ('"}', {'"}': 0.4, " car": 0.35})],
            [0.24, 0.21, 0.3, 0],
        ),
        ([('":"', {}), ("teal", {"sky": 0.9, "tan": 0.01}), ('"}', {})], "unknown"),
    ],
    ids=["shared-token", "shared-start", "unlikely"],
)
def test_a_choices_probability_is_that_of_the_tokens_that_lead_to_it(ommat, mock, tokens, masses):
    choices = ["red", "red car", "tan", "teal"]
    scores = [scored_token(text, others or {text: 1}) for text, others in [('{"answer', {}), *tokens]]
    events = [chunk({"content": score["token"]}, logprobs={"content": [score]}) for score in scores]
    mock.script = lambda call: call.stream(*frames(events + answer()))
    done = ommat("generate", "--upstream", mock.url, "--choices", ",".join(choices), "--json", "Which?")
    result = json.loads(done.stdout)["ommat_choices"]
    if masses == "unknown":
        assert (result["answer"], result["probabilities"]) == ("teal", None)
        return
    assert result["answer"] == "tan" and result["choices_mass"] == pytest.approx(sum(masses))
    assert list(result["probabilities"].values()) == pytest.approx([mass / sum(masses) for mass in masses])


def test_what_would_change_the_answer_is_never_dropped_and_a_bad_request_teaches_nothing(serve, start):
    service = start(NewerOpenAI)
    front = serve(service.url)
    for name, value in {"stop": "x", "logit_bias": {"5": 1}, "ignore_eos": True}.items():
        reply = ask(front, "hi", model="gpt-5", temperature=0, **{name: value})
        assert reply.status == 400 and name in reply.json()["error"]["message"]
    assert ask(front, "hi", model="gpt-5", temperature=0, logprobs=True).status != 200
    assert refused_in(front.log()) == [] and service.accepted == []

    assert text_of(ask(front, "hi", model="gpt-5", temperature=1, top_k=4, cache_salt="a")) == "ok"
    assert (service.accepted[0]["temperature"], service.accepted[0]["top_p"]) == (1, 1)
    front.stop()
    assert refused_in(front.log()) == ["cache_salt", "max_tokens", "top_k"]


def test_a_value_out_of_range_goes_back_to_the_client(front, mock):
    mock.script = lambda call: call.refuse(400, "temperature must be at most 1")
    assert ask(front, "hi", temperature=1.5).status == 400 and len(mock.calls) == 1


def test_a_schema_that_is_not_openais_strict_kind_goes_as_a_loose_one(ommat, start, tmp_path):
    service = start(OlderOpenAI)
    schema = {"type": "object", "properties": {"a": {"type": "integer"}}}
    (tmp_path / "schema.json").write_text(json.dumps(schema))
    assert "may not follow it" in generate(ommat, service, "--schema", tmp_path / "schema.json").stderr
    assert service.accepted[0]["response_format"]["json_schema"] == {
        "name": "answer",
        "strict": False,
        "schema": schema,
    }


def test_sampling_fields_have_each_servers_spelling(ommat, start):
    flags = ["--min-p", 0.25, "--repetition-penalty", 1.1]
    for kind, name in {Vllm: "repetition_penalty", LlamaServer: "repeat_penalty"}.items():
        assert "ommat:" not in generate(ommat, service := start(kind), *flags).stderr
        assert (service.accepted[0]["min_p"], service.accepted[0][name]) == (0.25, 1.1)
    notes = generate(ommat, start(Ollama), *flags).stderr
    assert "ignores 'min_p'" in notes and "ignores 'repetition_penalty'" in notes


def test_the_users_fields_are_merged_in_and_never_dropped(ommat, serve, start):
    service = start(Gemini)
    body = '{"seed": null, "reasoning_effort": "none", "stream_options": {"x": 1}}'
    assert generate(ommat, service, "--upstream-body", body).stderr == ""
    [call] = service.calls
    assert (call.body["reasoning_effort"], call.body["stream_options"]) == ("none", {"include_usage": True, "x": 1})
    assert 'Unknown name "seed"' in generate(ommat, service, "--upstream-body", '{"seed": 1}', code=2).stderr
    wrong = {"{": "JSON", "[]": "no JSON object", '{"stream": false}': "'stream'", f'{{"a": "{"x" * 70000}"}}': "limit"}
    for text, words in wrong.items():
        assert words in generate(ommat, service, "--upstream-body", text, code=2).stderr
    assert "only for an --upstream" in ommat("generate", "--upstream-body", body, "hi", code=2).stderr

    service.calls.clear()
    text_of(ask(serve(service.url + service.base, config=f"[upstream]\nbody = '{body}'"), "hi", model=service.listed))
    assert [call.body["reasoning_effort"] for call in service.calls] == ["none"]


def test_the_users_fields_are_among_a_jobs_settings(job, photos):
    job.run(photos)
    assert "--upstream-body was not given" in job.run(photos, "--upstream-body", '{"a": 1}', code=2).stderr
    job.out = job.out.with_name("other")
    job.run(photos, "--upstream-body", '{"a": 1, "b": null}')
    job.run(photos, "--upstream-body", '{"b":null,"a":1}')
    assert "is now not given" in job.run(photos, code=2).stderr


@pytest.mark.parametrize("kind", [NewerOpenAI, Gemini, Vllm])
def test_a_model_that_only_thinks_is_named_as_the_cause(ommat, job, start, photos, kind):
    service = start(kind)
    job.run(photos, *flags_of(service), "--max-tokens", THOUGHT_TOKENS, code=1)
    assert all("spent its tokens on thinking" in error for error in job.column("error"))
    for flags in (["--max-tokens", 1], ["--max-tokens", 1, "--choices", "a,b"]):
        assert "spent its tokens on thinking" in generate(ommat, service, *flags, code=2).stderr


@pytest.mark.parametrize("kind", SERVICES)
def test_thinking_is_switched_in_each_servers_way(ommat, start, kind):
    service = start(kind)
    done = generate(ommat, service, "--thinking", "off", "--json")
    assert ("'low' is sent for 'none'" in done.stderr) == (kind is NewerOpenAI)
    assert service.is_thinking(service.accepted[0]) == (kind is NewerOpenAI)

    flags = ["--thinking", "on", "--max-tokens", 1, "--max-thinking-tokens", THOUGHT_TOKENS, "--json"]
    completion = json.loads(generate(ommat, service, *flags).stdout)
    message = completion["choices"][0]["message"]
    assert message["content"] == "ok"
    assert message.get("reasoning_content") == ("Hm. " * THOUGHT_TOKENS if service.reasoning_member else None)
    assert completion["usage"]["completion_tokens"] == 1 + THOUGHT_TOKENS * service.thinks
    budget = {Vllm: "thinking_token_budget", LlamaServer: "thinking_budget_tokens"}.get(kind)
    assert budget is None or service.accepted[1][budget] == THOUGHT_TOKENS


def test_names_and_earlier_reasoning_go_on_and_a_stop_string_comes_back(serve, start):
    service = start(LlamaServer)
    history = [
        {"role": "user", "name": "ada", "content": "Hi"},
        {"role": "assistant", "reasoning_content": "Hm.", "content": "Hello"},
        {"role": "user", "content": "Go on"},
    ]
    events = [chunk({"content": "<think>So</think>a"}), chunk(finish="stop", stop_reason="END"), "[DONE]"]
    service.script = lambda call: call.stream(*frames(events))
    [choice] = ask(serve(service.url), "", messages=history, stop="END").json()["choices"]
    assert service.calls[0].body["messages"] == history
    assert (choice["message"]["reasoning_content"], choice["message"]["content"]) == ("So", "a")
    assert choice["stop_reason"] == "END"


def test_reasoning_in_tags_is_never_in_a_label(job, mock, tmp_path):
    texts = ["<think>a < b, é</think>\n\n0", "\n<thought></thought>1", "Let me see.\n</think>\n\n2"]
    kept = ["3 <think>", "<thing>", '{"text": "</think>"}']
    mock.script = lambda call: call.stream(*frames(answer(*(texts + kept)[number_of(call)])))  # a letter a chunk
    done = job.run(write_photos(tmp_path / "photos", 6), "--upstream", mock.url)
    assert job.column("answer") == ["0", "1", "2", *kept]
    assert done.stderr.count("turn on its reasoning parser") == 1


def test_reasoning_that_is_cut_before_its_closing_tag_is_no_label(job, mock, photos):
    cut = {1: "Let me see, and", 2: "<think>Let me"}
    events = {0: answer("Hm.</think>0")} | {number: [chunk({"content": cut[number]}, "length")] for number in cut}
    mock.script = lambda call: call.stream(*frames(events[number_of(call)]))
    job.run(photos, "--upstream", mock.url, "--in-flight", 1, code=1)
    assert job.column("answer") == ["0", None, None]


def test_geminis_filter_is_known_by_its_longer_name(ommat, mock):
    mock.script = lambda call: call.stream(*frames([chunk(finish="content_filter: PROHIBITED_CONTENT"), "[DONE]"]))
    for flags in ([], ["--choices", "a,b"]):
        assert "content filter" in ommat("generate", "--upstream", mock.url, *flags, "hi", code=2).stderr


def test_a_job_waits_out_a_rate_limit_for_as_long_as_it_is_asked_to(job, tmp_path):
    """More refusals than any other error is retried for, of which the first names its wait in Gemini's way."""
    usual, times = job.mock.script, []

    def script(call):
        times.append(time.monotonic())
        if call.number == 0:
            return call.refuse(429, "Quota exceeded. Please retry in 1.25s.")
        call.refuse(429) if call.number < 4 else usual(call)

    job.mock.script = script
    assert job.run(write_photos(tmp_path / "photos", 1)).stderr.count("rate limit") == 1
    job.assert_whole(1)
    assert all(np.diff(times) >= [1.25, 0.5, 1, 2])


def test_an_account_without_credit_is_not_waited_for(job, photos):
    job.mock.script = lambda call: call.refuse(429, "You exceeded your current quota", "insufficient_quota")
    assert "no credit left" in job.run(photos, code=1).stderr


def test_pictures_arrive_upright_on_white_and_in_a_format_that_all_read(serve, start):
    service = start(Ollama)
    front = serve(service.url)
    scene = Image.open(io.BytesIO(png(0)))
    turned = Image.Exif()
    turned[0x0112] = 6
    clear = Image.new("RGBA", (8, 8))
    cases = [(scene, "JPEG", {"exif": turned}), (scene, "PNG", {"exif": turned}), (scene, "WEBP", {"lossless": True})]
    cases += [(scene, form, {}) for form in ("GIF", "BMP", "TIFF")] + [(clear, "PNG", {}), (clear, "GIF", {})]
    for image, form, options in cases:
        image.save(file := io.BytesIO(), form, **options)
        text_of(ask(front, [picture_part(file.getvalue())], model=service.listed))
        [sent] = pictures_of(service.accepted.pop())
        upright = ImageOps.exif_transpose(Image.open(file)).convert("RGBA")
        expected = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright)
        assert np.array_equal(sent.convert("RGB"), expected.convert("RGB")), form


@pytest.mark.parametrize(
    ("given", "base"), [("/team", "/team/v1"), ("/api/v4/", "/api/v4"), ("/openai", "/openai/v1"), ("/vlm", "/vlm/v1")]
)
def test_v1_is_added_only_to_a_path_without_a_version(ommat, mock, given, base):
    mock.base = base
    assert ommat("generate", "--upstream", mock.url + given, "hi").stdout == "ok\n"
