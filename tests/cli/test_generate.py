import json
import os
import pty
import signal
import subprocess

import numpy as np
import pytest
from PIL import Image
from reference_cases import ROOT, SMOLVLM, digest, picture_file
from tiny_models import CONFIGS, SPECIAL, write_model

EXAMPLE = ROOT / "docs" / "example.png"


@pytest.fixture
def generate(ommat, tiny_model):
    return lambda *arguments, **options: ommat("generate", "--model", tiny_model("vision"), *arguments, **options)


def test_the_readmes_first_command(ommat, real_models):
    command = next(line for line in (ROOT / "README.md").read_text().splitlines() if line.startswith("./run generate"))
    assert command == './run generate --image docs/example.png "What is in this picture?"'
    done = ommat("generate", "--image", "docs/example.png", "What is in this picture?", cwd=ROOT)
    assert "house" in done.stdout


def test_the_stream_is_the_json_text_and_nothing_else(generate):
    call = ["--image", EXAMPLE, "--max-tokens", 60, "--temperature", 1, "--seed", 5, "Hi"]
    streamed = generate(*call)
    completion = json.loads(generate("--json", *call).stdout)
    assert streamed.stdout == completion["choices"][0]["message"]["content"] + "\n"
    assert streamed.stderr == ""
    assert completion["object"] == "chat.completion"
    assert completion["choices"][0]["logprobs"] is None
    usage = completion["usage"]
    assert usage["total_tokens"] == usage["prompt_tokens"] + usage["completion_tokens"]


def test_sampling_options(generate):
    def answer(*options):
        return generate("--max-tokens", 20, *options, "Hi").stdout

    assert answer("--temperature", 2, "--seed", 1) != answer("--temperature", 2, "--seed", 2)
    assert answer("--temperature", 2, "--top-k", 1) == answer("--temperature", 2, "--top-p", 0) == answer()
    assert answer("--temperature", 2, "--min-p", 1) == answer("--repetition-penalty", 1) == answer()
    assert answer("--repetition-penalty", 0.01) != answer()


def test_saved_inputs_are_the_oracles_tiles(ommat, tiny_model, tmp_path):
    pictures = [f"--image={picture_file(name, tmp_path, None)}" for name in ("100x61", "20x90")]
    options = ["--detail", "HIGH", "--max-tokens", 1, "--save-inputs", tmp_path / "new" / "folder"]
    ommat("generate", "--model", tiny_model("vision"), *pictures, *options, "Hi")
    files = sorted((tmp_path / "new" / "folder").iterdir())
    assert [files[0].name, files[-1].name] == ["picture-001-tile-001.png", "picture-002-tile-005.png"]
    wanted = json.loads((ROOT / "tests" / "references.json").read_text())["tiny-vision"]["tiles"]
    assert " ".join(digest(np.asarray(Image.open(file))) for file in files) == wanted


def test_a_picture_is_known_by_content_and_may_come_through_a_pipe(generate, tmp_path):
    (tmp_path / "photo.jpg").write_bytes(EXAMPLE.read_bytes())
    wanted = generate("--image", EXAMPLE, "--max-tokens", 9, "Hi").stdout
    assert generate("--image", tmp_path / "photo.jpg", "--max-tokens", 9, "Hi").stdout == wanted
    assert generate("--image", "/dev/stdin", "--max-tokens", 9, "Hi", input=EXAMPLE.read_bytes()).stdout == wanted


@pytest.mark.parametrize("model", ["vision", SMOLVLM])
def test_special_tokens_in_text_stay_text(build, tiny_model, model):
    def special_tokens(text):
        folder = tiny_model(model) if model in CONFIGS else model
        parts = ["role=system", f"text={text}", "role=user", f"picture={EXAMPLE}", f"text={text}"]
        command = [build / "prompt_tool", folder, "low", *parts]
        tokens = map(int, subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[0].split())
        return [token for token in tokens if (token >= 262 if model in CONFIGS else not 17 <= token < 49152)]

    assert special_tokens("".join(SPECIAL[:7]) + "<|im_start|>") == special_tokens("plain") != []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], ["PROMPT", "ommat generate --help"]),
        (["two", "words"], ["words"]),
        (["--detail", "max", "Hi"], ["--detail", "low|auto|high"]),
        (["--threads", "0", "Hi"], ["--threads", "1 to 1024"]),
        (["--max-tokens", "1.5", "Hi"], ["--max-tokens", "whole number"]),
        (["--temperature", "0,7", "Hi"], ["--temperature", "point"]),
        (["--temperature", "nan", "Hi"], ["--temperature"]),
        (["--seed", "-1", "Hi"], ["--seed"]),
        (["--top-logprobs", "3", "Hi"], ["--json"]),
        (["--max-tokens", "1024", "Hi"], ["context of 1024", "at most"]),
        (["x" * 1024], ["context holds 1024"]),
        (["x" * (32 * 1024 + 1)], ["limit of 32.0 KiB"]),
        ([b"caf\xe9"], ["UTF-8"]),
        (["--image", "absent.png", "Hi"], ["absent.png"]),
        (["--image", ROOT / "LICENSE", "Hi"], ["LICENSE", "JPEG"]),
        (["--image", EXAMPLE, "--save-inputs", EXAMPLE, "Hi"], ["--save-inputs"]),
        ([f"--image={EXAMPLE}"] * 257 + ["Hi"], ["257", "256"]),
    ],
)
def test_a_wrong_call_says_why(generate, arguments, words):
    done = generate(*arguments, code=2)
    assert done.stdout == ""
    assert [word for word in words if word not in done.stderr] == [], done.stderr


def test_a_truncated_picture_is_refused_before_the_model_is_looked_for(ommat, tmp_path):
    (tmp_path / "cut.png").write_bytes(EXAMPLE.read_bytes()[:-500])
    done = ommat("generate", "--model", "./absent", "--image", tmp_path / "cut.png", "Hi", code=2)
    assert "cut.png" in done.stderr
    assert "truncated" in done.stderr


def test_a_text_model_says_that_it_cannot_see(ommat, tiny_model):
    assert "only text" in ommat("generate", "--model", tiny_model("llama3"), "--image", EXAMPLE, "Hi", code=2).stderr


@pytest.fixture
def endless_model(tmp_path):
    model = write_model(tmp_path / "endless", "llama3")
    config = CONFIGS["llama3"] | {"max_position_embeddings": 1_000_000, "eos_token_id": 999}
    (model / "config.json").write_text(json.dumps(config))
    return model


def test_an_answer_without_end_is_cut_with_a_note(ommat, endless_model):
    assert "cut after 512 tokens" in ommat("generate", "--model", endless_model, "Hi").stderr


def test_one_ctrl_c_stops_cleanly_and_a_terminal_shows_progress(build, endless_model):
    terminal, end = pty.openpty()
    command = [build / "ommat", "generate", "--model", endless_model, "--max-tokens", "900000", "Hi"]
    command += ["--temperature", "100"]  # or it could end in a loop
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=end) as process:
        process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        assert process.stdout.read().endswith(b"\n")
    assert process.returncode == 130
    assert b"reading..." in os.read(terminal, 1000)


def test_a_full_disk_is_a_failure(build, tiny_model):
    with open("/dev/full", "w") as full:
        command = [build / "ommat", "generate", "--model", tiny_model("vision"), "Hi"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert "standard output" in done.stderr


def test_doctor_help_and_version(ommat):
    assert "portable (" in ommat("doctor", env={"OMMAT_KERNELS": "portable"}).stdout
    assert "small print" in " ".join(ommat("generate", "--help").stdout.split())
    assert ommat("--version").stdout.startswith("ommat 0.")
    assert "generate" in ommat(code=2).stderr
