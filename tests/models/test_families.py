"""Qwen and Gemma 4, on small random checkpoints, against what scripts/make_family_references.py recorded."""

import base64
import functools
import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from family_cases import CASES, CHOICES, CONVERSATIONS, MODELS, SMOLVLM_VIDEO, TOKENS, VIDEO_FPS, pixels
from family_models import ID, write_model
from oracle_answers import assert_is_the_oracles, recorded_logprobs, top_logprobs
from PIL import Image
from reference_cases import SMOLVLM2
from servers import Server
from videos import write_video

REFERENCES = json.loads(Path(__file__).with_name("family_references.json").read_text())
MEDIA_TOKENS = {ID["<|image_pad|>"], ID["<|image|>"]}
MODES = {"f32": ["--precision", "f32"], "fast": [], "q4": ["--weights", "q4"]}


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return functools.cache(lambda name: write_model(tmp_path_factory.mktemp(name), name))


@pytest.fixture(scope="module")
def media(tmp_path_factory):
    """A file that holds the case's pixels without loss."""
    folder = tmp_path_factory.mktemp("media")

    @functools.cache
    def write(shape):
        file = folder / "x".join(map(str, shape))
        if len(shape) == 2:
            Image.fromarray(pixels(*shape)).save(file.with_suffix(".png"))
            return file.with_suffix(".png")
        lossless = {"codec": "libx264rgb", "pix_fmt": "rgb24", "options": {"qp": "0"}}
        return write_video(file.with_suffix(".mp4"), list(pixels(*shape)), fps=VIDEO_FPS, size=shape[:2], **lossless)

    return write


@pytest.fixture(scope="module")
def prompt_of(build, media):
    """The tokens of a conversation, and the digests of its frames."""

    def make(folder, turns, detail, *settings):
        command = [build / "prompt_tool", folder, detail, *settings]
        for role, *parts in turns:
            command.append(f"role={role}")
            for part in parts:
                kind = "text" if isinstance(part, str) else "picture" if len(part) == 2 else "video"
                command.append(f"{kind}={part if kind == 'text' else media(part)}")
        tokens, frames = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
        return list(map(int, tokens.split())), frames

    return make


@pytest.fixture(scope="module")
def ask(build, checkpoint, media, tmp_path_factory):
    """Puts a conversation to a server, which is started once for each model and flags."""
    servers = {}

    def wire_part(part, detail):
        if isinstance(part, str):
            return {"type": "text", "text": part}
        kind, form = ("image_url", "image/png") if len(part) == 2 else ("video_url", "video/mp4")
        url = f"data:{form};base64,{base64.b64encode(media(part).read_bytes()).decode()}"
        return {"type": kind, kind: {"url": url, "detail": detail}}

    def call(model, flags, name, **fields):
        if (key := (model, *flags)) not in servers:
            folder = tmp_path_factory.mktemp("server")
            servers[key] = Server(build / "ommat", folder, "--model", checkpoint(model), *flags)
        case = CONVERSATIONS[name]
        messages = [
            {"role": role, "content": [wire_part(part, case.detail) for part in parts]} for role, *parts in case.turns
        ]
        body = {"messages": messages, "max_tokens": TOKENS, "temperature": 0, "logprobs": True, "top_logprobs": 20}
        answer = servers[key].call("/v1/chat/completions", body | fields)
        assert answer.status == 200, answer.body
        return answer.json()

    yield call
    for server in servers.values():
        server.stop()


def cached_tokens(completion):
    return completion["usage"]["prompt_tokens_details"]["cached_tokens"]


def generate(ommat, folder, *arguments, env=None):
    options = ["--model", folder, "--detail", "high", "--max-tokens", TOKENS, "--json", "--top-logprobs", 20]
    return json.loads(ommat("generate", *options, *arguments, env=env).stdout)


@pytest.mark.parametrize(("model", "name"), CASES)
def test_prompt_tokens_and_pixels(checkpoint, prompt_of, model, name):
    reference, case = REFERENCES[f"{model}/{name}"], CONVERSATIONS[name]
    # Embeddings replace both placeholders, so ommat has one for pictures and frames.
    as_picture = {ID["<|video_pad|>"]: ID["<|image_pad|>"], ID["<|video|>"]: ID["<|image|>"]}
    wanted = [as_picture.get(token, token) for token in map(int, reference["prompt"].split())]
    assert prompt_of(checkpoint(model), case.turns, case.detail) == (wanted, reference["frames"])


def test_smolvlms_frames_have_the_oracles_pixels_too(prompt_of):
    assert prompt_of(SMOLVLM2, [("user", SMOLVLM_VIDEO, "what?")], "auto")[1] == REFERENCES["smolvlm2/video"]["frames"]


@pytest.mark.parametrize(("model", "name"), CASES)
def test_f32_answers(ask, model, name):
    assert_is_the_oracles(ask(model, MODES["f32"], name, cache_salt=name), REFERENCES[f"{model}/{name}"])


@pytest.mark.parametrize("model", MODELS)
def test_generate_on_each_instruction_set(ommat, checkpoint, media, model):
    [(_, shape, text)] = CONVERSATIONS["video"].turns
    arguments = [*MODES["f32"], "--video", media(shape), text]
    for kernels in re.search(r"this CPU runs (.*)\)", ommat("doctor").stdout)[1].split(", "):
        completion = generate(ommat, checkpoint(model), *arguments, env={"OMMAT_KERNELS": kernels})
        assert_is_the_oracles(completion, REFERENCES[f"{model}/video"])


@pytest.mark.parametrize("model", MODELS)
def test_a_second_turn_comes_from_the_cache(ask, model):
    first, second = (ask(model, MODES["f32"], name, cache_salt="turns") for name in ("first-turn", "second-turn"))
    assert cached_tokens(second) >= first["usage"]["prompt_tokens"] - len("assistant\n")
    timings = second["ommat_timings"]
    assert timings["media_tokens_encoded"] == timings["media_tokens"] - first["ommat_timings"]["media_tokens"]
    assert_is_the_oracles(second, REFERENCES[f"{model}/second-turn"])


@pytest.mark.parametrize("model", ["qwen", "gemma-dense"])
def test_a_picture_that_is_half_evicted_gives_the_same_answer(ask, model):
    # Room for 1.3 prompts of "large". A token has a key and a value, of so many floats over all layers once padded.
    prompt = REFERENCES[f"{model}/large"]["prompt"].split()
    floats = {"qwen": 4 * 64, "gemma-dense": 2 * (64 + 48)}[model]
    flags = [*MODES["f32"], "--kv-memory", int(len(prompt) * 1.3) * 2 * floats * 4]
    before = ask(model, flags, "large")
    ask(model, flags, "long", max_tokens=len(prompt) // 2, ignore_eos=True)
    after = ask(model, flags, "large")
    assert {int(token) for token in prompt[cached_tokens(after) - 1 :][:2]} <= MEDIA_TOKENS
    assert after["ommat_timings"]["media_tokens_encoded"] == 0
    assert after["choices"] == before["choices"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("model", MODELS)
def test_answers_are_batch_invariant(ask, model, mode):
    names = ["wide", "two-pictures", "video", "first-turn", "second-turn", "long", "wide"]
    alone = {name: ask(model, [*MODES[mode], "--threads", 1], name, cache_salt=name)["choices"] for name in set(names)}
    flags = [*MODES[mode], "--threads", 2]
    ask(model, flags, "long", cache_salt="starts the server")
    for _ in ("cold", "cached"):
        with ThreadPoolExecutor(len(names)) as pool:
            together = list(pool.map(lambda name: ask(model, flags, name)["choices"], names))
        assert together == [alone[name] for name in names]


@pytest.mark.parametrize("model", MODELS)
def test_drafts_change_no_answer(ask, model):
    # With two tokens to draw from, drafts both hit and miss. The answers run far past a sliding window.
    fields = {
        "logit_bias": {97: 100, 98: 100},
        "temperature": 2,
        "seed": 1,
        "n": 2,
        "max_tokens": 150,
        "top_logprobs": 1,
    }
    plain = ask(model, [*MODES["f32"], "--no-drafts"], "first-turn", **fields)
    for _ in range(2):  # the second time, along cached pages
        drafted = ask(model, MODES["f32"], "first-turn", **fields)
        assert drafted["choices"] == plain["choices"]
    timings = drafted["ommat_timings"]
    if model == "qwen3.5":
        assert timings["drafted_tokens"] == 0
    else:
        assert timings["drafted_tokens"] > timings["accepted_tokens"] > 0


@pytest.mark.parametrize("model", MODELS)
def test_quantised_weights_stay_near_the_oracle(ask, build, model):
    """Random weights have no answer to keep, so this compares the first token's log-probabilities."""

    def mean_error(mode):
        errors = []
        for name in ["wide", "tall", "two-pictures", "video", "second-turn", "long"]:
            wanted = recorded_logprobs(REFERENCES[f"{model}/{name}"]["steps"][0])
            found = top_logprobs(ask(model, MODES[mode], name, ignore_eos=True)["choices"][0]["logprobs"]["content"][0])
            errors += [abs(found.get(token, min(found.values())) - wanted[token]) for token in wanted]
        return sum(errors) / len(errors)

    # With VNNI, AMX or Arm's dot products, Gemma's encoder is quantised to 8 bits as well as its text model.
    doctor = subprocess.check_output([build / "ommat", "doctor"], text=True)
    has_byte_encoder = re.search(r"(amx|vnni|neon)\S* \(", doctor)
    # Rounding the weights to 8 bits moves transformers' own figures for the random DeltaNet over four times as far.
    assert 0.0001 < mean_error("fast") < (0.1 if has_byte_encoder else 0.05) * (2 if model == "qwen3.5" else 1)
    assert 4 < mean_error("q4") / mean_error("fast") < 32  # four bits fewer make it about 16


# A token of the small checkpoints covers 8 pixels square in Qwen3-VL, and 12 in Gemma 4.
@pytest.mark.parametrize(
    ("model", "shape", "detail", "max_pixels", "tokens"),
    [
        ("qwen", (1024, 1024), "low", None, 64),
        ("qwen", (1024, 1024), "auto", None, 1024),
        ("qwen", (1024, 1024), "high", None, 4096),
        ("qwen", (1024, 1024), "high", 2**20, 128 * 128),
        ("qwen", (1024, 1024), "auto", 2**20, 1024),
        ("qwen", (1024, 1024), "auto", 128 * 128, 16 * 16),
        ("qwen", (128, 128, 20), "low", None, 2 * 64),
        ("gemma-edge", (1024, 1024), "low", None, 8 * 8),
        ("gemma-edge", (1024, 1024), "auto", None, 16 * 16),
        ("gemma-edge", (100, 100), "auto", None, 8 * 8),
        ("gemma-edge", (101, 101), "auto", None, 11 * 11),
        ("gemma-edge", (100, 100), "high", None, 16 * 16),
        ("gemma-edge", (100, 100), "high", 560 * 144, 23 * 23),
        ("gemma-edge", (100, 100), "high", 2**24, 33 * 33),
        ("gemma-edge", (1024, 1024), "auto", 2**24, 16 * 16),
        ("gemma-edge", (1024, 1024), "auto", 1024, 8 * 8),
    ],
)
def test_detail_and_max_pixels(checkpoint, prompt_of, model, shape, detail, max_pixels, tokens):
    settings = [f"max-pixels={max_pixels}"] * (max_pixels is not None)
    prompt, _ = prompt_of(checkpoint(model), [("user", shape)], detail, *settings)
    assert sum(token in MEDIA_TOKENS for token in prompt) == tokens


@pytest.mark.parametrize(
    ("model", "mode"), [("qwen3.5", "f32"), ("qwen", "q4"), ("gemma-edge", "f32"), ("gemma-dense", "fast")]
)
def test_label_and_eval_answer_as_the_server_does(ommat, ask, checkpoint, media, tmp_path, model, mode):
    options = ["--model", checkpoint(model), "--detail", "high", "--max-tokens", TOKENS, *MODES[mode]]
    rows, wanted = [], []
    for name in ("wide", "video"):
        [(_, shape, text)] = CONVERSATIONS[name].turns
        rows.append({"file": str(media(shape)), "prompt": text, "expected": "^never$", "scorer": "regex"})
        wanted.append(ask(model, MODES[mode], name)["choices"][0]["message"]["content"].strip())
    table = tmp_path / "cases.jsonl"
    table.write_text("".join(json.dumps(row) + "\n" for row in rows))

    ommat("label", table, *options, "--prompt", "{prompt}", "--out", tmp_path / "labels")
    labels = pq.read_table(tmp_path / "labels" / "labels.parquet")["answer"].to_pylist()
    assert [answer.strip() for answer in labels] == wanted
    ommat("eval", table, *options, "--out", tmp_path / "results")
    results = (tmp_path / "results" / "results.jsonl").read_text().split("\n")[:-1]
    assert [json.loads(line)["answer"].strip() for line in results] == wanted


@pytest.mark.parametrize("model", MODELS)
def test_choices_after_a_picture_get_the_oracles_probabilities(ask, model):
    completion = ask(model, MODES["f32"], "wide", answer_choices=CHOICES, logprobs=False, top_logprobs=None)
    wanted = REFERENCES[f"{model}/wide"]["choices"]
    scores = completion["ommat_choices"]
    found = {choice: share * scores["choices_mass"] for choice, share in scores["probabilities"].items()}
    assert found == pytest.approx(wanted, rel=0.005, abs=0)


@pytest.mark.parametrize(
    ("model", "section", "key", "value", "words"),
    [
        ("qwen", "vision_config", "deepstack_visual_indexes", [0, 3], "each must be below depth"),
        ("qwen", "vision_config", "num_heads", 2, "four times it must divide"),
        ("qwen3.5", "text_config", "linear_num_key_heads", 3, "must divide linear_num_value_heads"),
        ("qwen3.5", "text_config", "layer_types", ["linear_attention"] * 5, "a layer must have full attention"),
        ("qwen3.5", "text_config", "layer_types", ["sliding_attention"] * 5, "each must be"),
        ("qwen3.5", "text_config", "rope_parameters", {"partial_rotary_factor": 2}, "an even number of a head's"),
        ("qwen3.5", "text_config", "linear_conv_kernel_dim", 3, "are both from one model?"),
        ("gemma-edge", "text_config", "enable_moe_block", True, "only dense models"),
        ("gemma-edge", "text_config", "num_kv_shared_layers", 6, "must be below num_hidden_layers"),
        ("gemma-edge", "text_config", "use_bidirectional_attention", "all", "use_bidirectional_attention"),
        ("gemma-edge", "text_config", "global_head_dim", 20, "are both from one model?"),
        ("gemma-dense", "text_config", "layer_types", ["full_attention"], "must name each layer's"),
    ],
)
def test_a_config_that_cannot_run_is_refused(ommat, checkpoint, tmp_path, model, section, key, value, words):
    folder = shutil.copytree(checkpoint(model), tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    config[section][key] = value
    (folder / "config.json").write_text(json.dumps(config))
    assert words in ommat("generate", "--model", folder, "Hi", code=2).stderr


def test_qwen_refuses_a_picture_that_the_oracle_refuses(ommat, checkpoint, media):
    error = ommat("generate", "--model", checkpoint("qwen"), "--image", media((402, 2)), "Hi", code=2).stderr
    assert "402x2 is over 200 times as long" in error
