"""ommat against the answers that scripts/make_references.py recorded from transformers."""

import json
import re
import subprocess

import pytest
from oracle_answers import assert_is_the_oracles, recorded_logprobs, top_logprobs
from reference_cases import CASES, ROOT, needs_samples, picture_file
from tiny_models import CONFIGS, write_model

REFERENCES = json.loads((ROOT / "tests" / "references.json").read_text())


@pytest.fixture
def inputs(request, tmp_path, tiny_model):
    """A case's model and picture files."""

    def find(case):
        samples = request.getfixturevalue("samples") if needs_samples(case) else None
        model = tiny_model(case.model) if case.model in CONFIGS else case.model
        return model, [picture_file(name, tmp_path, samples) for name in case.pictures]

    return find


def usable_kernels(ommat):
    return re.search(r"this CPU runs (.*)\)", ommat("doctor").stdout)[1].split(", ")


def ask(ommat, case, model, pictures, *options, env=None):
    arguments = ["--model", model, "--detail", case.detail, "--max-tokens", case.tokens, "--json", "--top-logprobs", 20]
    arguments += [f"--image={picture}" for picture in pictures] + ["--system", case.system] * (case.system is not None)
    return json.loads(ommat("generate", *arguments, *options, case.prompt, env=env).stdout)


@pytest.mark.parametrize("name", CASES)
def test_prompt_tokens_and_pixels(build, inputs, name):
    case = CASES[name]
    model, pictures = inputs(case)
    parts = ["role=system", f"text={case.system}"] * (case.system is not None)
    parts += ["role=user", *(f"picture={picture}" for picture in pictures), f"text={case.prompt}"]
    command = [build / "prompt_tool", model, case.detail, *parts]
    tokens, tiles = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    assert tokens == REFERENCES[name]["prompt"]
    assert tiles == REFERENCES[name]["tiles"]


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.tokens and case.model not in CONFIGS])
def test_f32_answers_of_real_models(ommat, inputs, real_models, name):
    assert_is_the_oracles(ask(ommat, CASES[name], *inputs(CASES[name]), "--precision", "f32"), REFERENCES[name])


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.model in CONFIGS])
def test_f32_answers_on_each_instruction_set(ommat, inputs, name):
    for kernels in usable_kernels(ommat):
        completion = ask(ommat, CASES[name], *inputs(CASES[name]), "--precision", "f32", env={"OMMAT_KERNELS": kernels})
        assert_is_the_oracles(completion, REFERENCES[name])


def test_fast_is_near_the_oracle_on_each_instruction_set(ommat, inputs):
    case, wanted = CASES["tiny-vision"], recorded_logprobs(REFERENCES["tiny-vision"]["steps"][0])
    for kernels in [*usable_kernels(ommat), "amx-emulated"]:
        completion = ask(ommat, case, *inputs(case), env={"OMMAT_KERNELS": kernels})
        found = top_logprobs(completion["choices"][0]["logprobs"]["content"][0])
        assert {token: found.get(token) for token in wanted} == pytest.approx(wanted, abs=0.1), kernels


@pytest.mark.parametrize(("dtype", "shards"), [("F16", 1), ("BF16", 1), ("F32", 3)])
def test_every_way_of_storing_weights(ommat, inputs, tmp_path, dtype, shards):
    case = CASES["tiny-vision"]
    model = write_model(tmp_path / "model", case.model, dtype, shards)
    assert_is_the_oracles(ask(ommat, case, model, inputs(case)[1], "--precision", "f32"), REFERENCES["tiny-vision"])


def test_a_real_model_gives_the_same_bits_on_any_threads(ommat, inputs, real_models):
    case = CASES["smolvlm-example"]
    one, two = (ask(ommat, case, *inputs(case), "--threads", threads)["choices"] for threads in (1, 2))
    assert one == two
    assert "house" in one[0]["message"]["content"]
