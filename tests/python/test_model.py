"""ommat.Model, with the tiny models against transformers' answers, and with a mock of an upstream."""

import base64
import io
import json
import math
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import jsonschema
import numpy as np
import pydantic
import pytest
from icc_profiles import PROPHOTO, in_srgb
from ommat import BadInputError, ContextExceededError, FailedError, Model
from PIL import Image
from reference_cases import CASES, ROOT, picture_file
from upstreams import MockUpstream, answer, frames, picture_part, text_part
from videos import write_video

REFERENCES = json.loads((ROOT / "tests" / "references.json").read_text())
LOW = REFERENCES["tiny-vision-low"]


@pytest.fixture(scope="module")
def model(tiny_model):
    with Model(tiny_model("vision"), precision="f32", threads=1) as opened:
        yield opened


@pytest.fixture(scope="module")
def picture(tmp_path_factory):
    return picture_file("50x50", tmp_path_factory.mktemp("pictures"), None)


@pytest.fixture
def upstream():
    with MockUpstream() as server:
        yield server


def describe(model, images, **options):
    return model.generate(CASES["tiny-vision-low"].prompt, images=images, detail="low", **{"max_tokens": 16} | options)


def test_ommat_kernels_applies_as_on_the_command_line(tiny_model):
    command = [sys.executable, "-c", "import ommat, sys; ommat.Model(sys.argv[1])", tiny_model("vision")]
    done = subprocess.run(command, env=os.environ | {"OMMAT_KERNELS": "mmx"}, capture_output=True, text=True)
    assert "BadInputError: this CPU has no kernels named 'mmx'" in done.stderr


def test_the_answer_is_the_oracles(model, tmp_path):
    case, wanted = CASES["tiny-vision"], REFERENCES["tiny-vision"]
    images = [picture_file(name, tmp_path, None) for name in case.pictures]
    found = model.generate(case.prompt, images=images, detail=case.detail, system=case.system, max_tokens=case.tokens)
    assert (found.text, found.finish_reason) == (wanted["text"], wanted["finish_reason"])
    assert found.usage.prompt_tokens == len(wanted["prompt"].split())
    assert found.usage.completion_tokens == len(wanted["steps"])


def test_a_picture_may_come_in_any_form(model, picture):
    image, content = Image.open(picture), picture.read_bytes()
    pixels = np.asarray(image)
    turned = image.transpose(Image.Transpose.ROTATE_90)
    turned.getexif()[0x0112] = 6
    forms = [str(picture), content, io.BytesIO(content), "data:image/png;base64," + base64.b64encode(content).decode()]
    forms += [image, image.convert("RGBA"), turned]
    forms += [pixels, pixels.transpose(2, 0, 1), pixels / 255, pixels.astype(np.uint16) * 257]
    assert [describe(model, [form]).text for form in forms] == [LOW["text"]] * len(forms)
    assert describe(model, pixels).usage.cached_tokens > 0


def test_an_array_is_laid_on_white(model):
    clear, white = np.zeros((9, 9, 4), np.uint8), np.full((9, 9), 255, np.uint8)
    assert describe(model, clear).text == describe(model, white).text != describe(model, clear[..., :3]).text


def pixels_sent(upstream, picture):
    Model(upstream=upstream.url).generate("Hi", images=picture)
    url = upstream.calls[-1].body["messages"][0]["content"][0]["image_url"]["url"]
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.removeprefix("data:image/png;base64,")))))


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "L keyed", "P keyed", "RGB keyed"])
def test_a_pil_image_arrives_as_pillow_lays_it_on_white(upstream, mode):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (7, 11, 4), np.uint8))
    image = (noise if mode.endswith("A") else noise.convert("RGB")).convert(mode.split()[0])
    if mode.endswith("keyed"):
        image.info["transparency"] = image.getpixel((0, 0))
    wanted = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    assert np.array_equal(pixels_sent(upstream, image), np.asarray(wanted)[..., :3])


@pytest.mark.parametrize("dtype", ["<u2", ">u2", "i4"])
def test_a_pil_image_of_16_bits_keeps_its_high_byte(upstream, dtype):
    image = Image.fromarray(np.array([[0x00FF, 0x1234, 0xABCD, 0xFFFF]], dtype))
    assert pixels_sent(upstream, image)[0].tolist() == [[level] * 3 for level in (0x00, 0x12, 0xAB, 0xFF)]
    image.info["transparency"] = 0x1234
    assert pixels_sent(upstream, image)[0, :, 0].tolist() == [0x00, 0xFF, 0xAB, 0xFF]


def test_dim_samples_and_a_profile_are_shown_as_a_files_are(upstream, model, tmp_path):
    ramp = np.arange(256).reshape(16, 16)
    dim = [
        ramp.astype(np.uint16),
        *map(Image.fromarray, [ramp.astype(np.uint16), np.int32(ramp - 99), np.float32(ramp * 9)]),
    ]
    for form in dim:
        assert np.array_equal(pixels_sent(upstream, form)[..., 0], ramp)
    wide = Image.fromarray(np.uint8(np.dstack([ramp, ramp.T, ramp])))
    wide.save(tmp_path / "wide.png", icc_profile=PROPHOTO)
    assert np.array_equal(pixels_sent(upstream, Image.open(tmp_path / "wide.png")), in_srgb(wide, PROPHOTO))
    assert describe(model, tmp_path / "wide.png").notices == (
        "colours were converted to sRGB from another colour space",
    )


def test_upstream_body_takes_a_dict(upstream):
    Model(upstream=upstream.url, upstream_body={"seed": None, "user": "é"}).generate("hi")
    assert "seed" not in upstream.calls[0].body and upstream.calls[0].body["user"] == "é"
    for wrong in ({"stream": False}, {"a": object()}, ["a"], "{"):
        with pytest.raises(BadInputError, match="upstream_body"):
            Model(upstream=upstream.url, upstream_body=wrong)


def test_a_conversation_goes_as_it_is_written(upstream, picture):
    url = "data:image/png;base64," + base64.b64encode(picture.read_bytes()).decode()
    forms = [
        {"content": "What?", "images": picture},
        {"content": [{"type": "image", "image": picture.read_bytes()}, "What?"]},
        {"content": [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "What?"}]},
    ]
    later = [{"role": "assistant", "content": "A cat."}, {"role": "user", "content": "And this?"}]
    for form in forms:
        Model(upstream=upstream.url).generate([{"role": "user", **form}, *later], system="Be brief.", images=url)
    shown = picture_part(picture.read_bytes())
    assert [call.body["messages"] for call in upstream.calls] == 3 * [
        [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": [shown, text_part("What?")]},
            later[0],
            {"role": "user", "content": [shown, text_part("And this?")]},
        ]
    ]


def test_a_later_turn_finds_the_first_in_the_cache(model, picture):
    chat = [{"role": "user", "content": "Which one?", "images": picture}]
    first = model.generate(chat, max_tokens=3)
    assert first.text == model.generate("Which one?", images=picture, max_tokens=3).text
    chat += [{"role": "assistant", "content": first.text}, {"role": "user", "content": "Why?"}]
    usage = model.generate(chat, max_tokens=1).usage
    assert usage.prompt_tokens > first.usage.prompt_tokens and usage.cached_tokens > first.usage.media_tokens > 0


@pytest.mark.parametrize(
    ("prompt", "words"),
    [
        ([], "a list of messages"),
        (["One?", "Two?"], "generate_batch"),
        ([{"role": "human", "content": "Hi"}], r"prompt\[0\]\['role'\]"),
        ([{"role": "assistant", "content": "Hi"}], "end it with the user's"),
        ([{"role": "user", "content": "Hi", "image": "a.png"}], "has the key 'image'"),
        ([{"role": "user", "content": [{"type": "image"}]}], r"\['content'\]\[0\]"),
        ([{"role": "system", "images": b""}, {"role": "user", "content": "Hi"}], "put them in a user's"),
    ],
)
def test_a_bad_conversation_is_named(model, prompt, words):
    with pytest.raises(BadInputError, match=words):
        model.generate(prompt)


def test_a_batch_gives_the_answers_of_its_questions_in_order(model, picture):
    prompts = [f"Question {number}" for number in range(35)]
    options = {"detail": "low", "max_tokens": 2, "temperature": 1, "seed": 5}
    found = model.generate_batch(iter(prompts), images=io.BytesIO(picture.read_bytes()), **options)
    wanted = [model.generate(prompt, images=picture, **options) for prompt in prompts]
    assert [(one.text, one.usage.prompt_tokens) for one in found] == [
        (one.text, one.usage.prompt_tokens) for one in wanted
    ]

    questions = [{"images": picture, "max_tokens": 3}, {"images": "absent.png"}, {}, "a.png"]
    seen, absent, unseen, path = model.generate_batch(questions, prompt="Hi", max_tokens=1, return_errors=True)
    assert (seen.usage.completion_tokens, unseen.usage.completion_tokens) == (3, 1)
    assert seen.usage.media_tokens > unseen.usage.media_tokens == 0
    assert isinstance(absent, BadInputError) and "{'images': path}" in str(path)
    with pytest.raises(BadInputError, match=r"questions\[1\]: absent.png"):
        model.generate_batch(questions, prompt="Hi")


def test_a_batch_is_in_flight_together(upstream):
    all_here = threading.Barrier(3, timeout=25)
    upstream.script = lambda call: (all_here.wait(), call.stream(*frames(answer(call.body["messages"][0]["content"]))))
    assert [one.text for one in Model(upstream=upstream.url).generate_batch(["a", "b", "c"])] == ["a", "b", "c"]


def test_an_array_that_changes_in_place_is_seen_anew(model):
    pixels = np.zeros((9, 9, 3), np.uint8)
    black = describe(model, pixels).text
    pixels[:] = 255
    assert describe(model, pixels).text != black


def test_a_stream_gives_the_answer_in_pieces(model, picture):
    stream = model.stream(CASES["tiny-vision-low"].prompt, images=picture, detail="low", max_tokens=16)
    assert "".join(stream) == stream.answer().text == LOW["text"]


def test_threads_ask_at_once(model, picture):
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda _: describe(model, picture).text, range(12))) == [LOW["text"]] * 12


def test_sampling_and_stops(model, picture):
    texts = [describe(model, picture, temperature=2, seed=seed).text for seed in (1, 1, 2, None, None)]
    assert texts[0] == texts[1] and len(set(texts)) == 4
    assert describe(model, picture, temperature=2, top_k=1).text == LOW["text"]
    assert describe(model, picture, temperature=2, min_p=1).text == LOW["text"]
    assert describe(model, picture, repetition_penalty=0.01).text != LOW["text"]
    stopped = describe(model, picture, stop="\t")
    assert (stopped.text, stopped.finish_reason) == (LOW["text"].split("\t")[0], "stop")


def test_choices_have_the_probabilities_that_the_command_gives(model, picture, tiny_model, ommat):
    choices = ["yes", "no", "the sea"]
    found = model.generate("Is it?", images=picture, choices=choices)
    assert list(found.probabilities) == choices
    assert math.fsum(found.probabilities.values()) == pytest.approx(1)
    assert found.probability == max(found.probabilities.values())

    options = ["--model", tiny_model("vision"), "--precision", "f32", "--image", picture, "--json"]
    wanted = json.loads(ommat("generate", *options, "--choices", ",".join(choices), "Is it?").stdout)["ommat_choices"]
    assert found.probabilities == pytest.approx(wanted["probabilities"], rel=1e-3)
    assert found.choices_mass == pytest.approx(wanted["choices_mass"], rel=1e-3)


class Parcel(pydantic.BaseModel, extra="forbid"):
    damaged: bool
    size: Literal["small", "large"]


def test_a_schema_may_come_in_any_form(model, tmp_path):
    schema = Parcel.model_json_schema()
    (tmp_path / "schema.json").write_text(json.dumps(schema))
    for form in (Parcel, schema, json.dumps(schema), tmp_path / "schema.json"):
        jsonschema.validate(model.generate("Describe it.", schema=form).json(), schema)
    with pytest.raises(BadInputError, match="higher max_tokens"):
        model.generate("Describe it.", schema=Parcel, max_tokens=3).json()


def test_a_video(model, tmp_path):
    video = write_video(tmp_path / "clip.mp4", 30)
    for form, count in ((video, 2), (video.read_bytes(), 3)):
        found = model.generate("What happens?", video=form, fps=5, max_frames=count, max_tokens=1)
        assert found.usage.media_tokens == 9 * count


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"images": ["absent.png"]}, "absent.png"),
        ({"images": [b"no picture"]}, r"images\[0\]"),
        ({"images": [7]}, "a path, a URL"),
        ({"images": np.zeros((2, 3, 8, 8), np.uint8)}, "shape"),
        ({"images": np.full((8, 8), 2.0)}, "floats from 0 to 1"),
        ({"images": np.zeros((5, 65_536), np.uint8)}, "images: 65536x5 is over the limit"),
        ({"images": Image.new("RGB", (0, 5))}, "images: has 0x5 pixels"),
        ({"max_tokens": 0}, "max_tokens is 0"),
        ({"temperature": float("nan")}, "temperature"),
        ({"detail": "max"}, "'low', 'auto', 'high'"),
        ({"choices": "yes,no"}, "two or more"),
        ({"choices": ["a", "b"], "schema": {}}, "leave one out"),
        ({"schema": "absent.json"}, "absent.json"),
        ({"schema": "{"}, "schema"),
        ({"schema": {"const": {1}}}, "schema"),
    ],
)
def test_bad_input_is_named(model, options, words):
    with pytest.raises(BadInputError, match=words):
        model.generate("Hi", **options)


def test_other_mistakes(model, tiny_model, tmp_path):
    with pytest.raises(ContextExceededError, match="1024"):
        model.generate("x" * 2000)
    with pytest.raises(TypeError, match="'image'; try 'images'"):
        model.generate("Hi", image="cat.jpg")
    with pytest.raises(BadInputError, match="config.json"):
        Model(tmp_path)
    with Model(tiny_model("llama3")) as closed:
        pending = closed.stream("Hi", max_tokens=5)
    assert pending.answer().usage.completion_tokens == 5
    with pytest.raises(BadInputError, match="closed"):
        closed.generate("Hi")


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_forked_child_is_told_to_open_its_own(model, picture, tiny_model):
    def in_child():
        with pytest.raises(BadInputError, match="open it in the worker"):
            model.generate("Hi")
        model.close()
        assert describe(Model(tiny_model("vision"), precision="f32"), picture).text == LOW["text"]

    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0


def test_an_upstream_gets_the_key_and_the_options(upstream):
    remote = Model(upstream=upstream.url, api_key="sk-test")
    assert (remote.name, remote.generate("Hi", system="Be brief.", max_tokens=9).text) == ("mock", "ok")
    (call,) = upstream.calls
    assert call.headers["Authorization"] == "Bearer sk-test"
    assert [message["role"] for message in call.body["messages"]] == ["system", "user"]
    assert call.body["temperature"] == 0

    upstream.script = lambda call: call.refuse(401)
    with pytest.raises(FailedError, match="401"):
        remote.generate("Again")


def test_ctrl_c_ends_the_wait_and_cancels_the_request(upstream):
    def never_finish(call):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        call.stream(*frames(answer("a", "b")[:2]), end="open")
        hung_up.set()

    hung_up, upstream.script = threading.Event(), never_finish
    remote = Model(upstream=upstream.url)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        remote.generate("Hi")
    signal.signal(signal.SIGINT, handler)
    assert hung_up.wait(25)
