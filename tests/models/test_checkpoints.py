"""Checkpoints that are damaged, unknown or saved in another way."""

import json
import struct

import pytest
from tiny_models import write_model


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "model", "vision", shards=2)


def edit(file, change):
    content = json.loads(file.read_text())
    change(content)
    file.write_text(json.dumps(content))


def edit_header(file, change):
    data = file.read_bytes()
    end = 8 + struct.unpack("<Q", data[:8])[0]
    header = json.loads(data[8:end])
    change(header[next(name for name in header if "embed_tokens" in name or "model.norm" in name)])
    text = json.dumps(header).encode()
    file.write_bytes(struct.pack("<Q", len(text)) + text + data[end:])


def cut(file, size):
    file.write_bytes(file.read_bytes()[:size])


def in_config(section=None, **values):
    return lambda m: edit(m / "config.json", lambda config: (config[section] if section else config).update(values))


SHARD = "model-00002-of-00002.safetensors"
INDEX = "model.safetensors.index.json"
FAULTS = {
    "architecture": (in_config(model_type="mamba"), ['"mamba"', "unknown", "idefics3, smolvlm, llama"]),
    "text architecture": (in_config("text_config", model_type="qwen2"), ["text_config.model_type", '"llama"']),
    "quantised": (in_config(quantization_config={"bits": 4}), ["unquantised"]),
    "other sizes": (in_config("text_config", intermediate_size=64), ["gate_proj", "[100,72]", "[64,72]"]),
    "more layers": (in_config("text_config", num_hidden_layers=4), ["no tensor", "layers.3."]),
    "no heads": (in_config("text_config", num_attention_heads=0), ["num_attention_heads", "whole number"]),
    "size as text": (in_config("vision_config", hidden_size="36"), ["vision_config.hidden_size", "whole number"]),
    "rope": (in_config("text_config", rope_scaling={"type": "yarn"}), ['"yarn"', "llama3"]),
    "activation": (in_config("vision_config", hidden_act="relu"), ['"relu"', "gelu_pytorch_tanh"]),
    "shuffle": (in_config(scale_factor=4), ["scale_factor", "6 patches"]),
    "no config": (lambda m: (m / "config.json").unlink(), ["no config.json"]),
    "cut config": (lambda m: cut(m / "config.json", 50), ["config.json", "not valid JSON"]),
    "no tokenizer": (lambda m: (m / "tokenizer.json").unlink(), ["tokenizer.json"]),
    "cut tokenizer": (lambda m: cut(m / "tokenizer.json", 500), ["tokenizer.json"]),
    "no template": (lambda m: (m / "chat_template.jinja").unlink(), ["no chat template"]),
    "no preprocessor": (lambda m: (m / "preprocessor_config.json").unlink(), ["preprocessor_config.json"]),
    "no weights": (lambda m: (m / INDEX).unlink(), ["model.safetensors", ".gguf"]),
    "missing shard": (lambda m: (m / SHARD).unlink(), [SHARD, "missing"]),
    "shard elsewhere": (lambda m: edit(m / INDEX, lambda i: i["weight_map"].update(x="../y")), ["same folder"]),
    "empty shard": (lambda m: cut(m / SHARD, 0), [SHARD, "truncated"]),
    "cut header": (lambda m: cut(m / SHARD, 100), [SHARD, "truncated"]),
    "cut data": (lambda m: cut(m / SHARD, -1), [SHARD, "truncated"]),
    "web page": (lambda m: (m / SHARD).write_text("<html>Not found</html>"), [SHARD, "not a safetensors file"]),
    "pointer": (lambda m: (m / SHARD).write_text("version https://git-lfs.github.com/spec/v1\n"), ["git lfs pull"]),
    "offsets": (lambda m: edit_header(m / SHARD, lambda t: t.update(data_offsets=[9, 1])), [SHARD, "malformed"]),
    "length": (lambda m: edit_header(m / SHARD, lambda t: t.update(data_offsets=[0, 4])), ["has 4 bytes"]),
    "integers": (lambda m: edit_header(m / SHARD, lambda t: t.update(dtype="I32")), ["I32", "BF16"]),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_checkpoint_is_refused_with_its_cause(ommat, model, fault):
    damage, words = FAULTS[fault]
    damage(model)
    done = ommat("generate", "--model", model, "Hi", code=2)
    assert done.stdout == ""
    assert [word for word in [str(model), *words] if word not in done.stderr] == [], done.stderr


@pytest.mark.parametrize("precision", ["fast", "f32"])
def test_weights_that_are_not_numbers_give_an_error_and_no_answer(ommat, model, precision):
    data = (model / SHARD).read_bytes()
    (model / SHARD).write_bytes(data[:-40_000] + b"\xff" * 40_000)
    assert "damaged" in ommat("generate", "--model", model, "--precision", precision, "Hi", code=1).stderr


def test_files_that_a_windows_editor_saved_give_the_same_answer(ommat, model, root):
    call = ["generate", "--model", model, "--image", root / "docs/example.png", "--json", "--top-logprobs", 1]
    before = json.loads(ommat(*call, "--max-tokens", 3, "Hi").stdout)
    for file in [*model.glob("*.json"), model / "chat_template.jinja"]:
        file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert json.loads(ommat(*call, "--max-tokens", 3, "Hi").stdout)["choices"] == before["choices"]


def test_a_model_without_a_template_continues_the_text(ommat, tmp_path):
    model = write_model(tmp_path, "llama3")
    edit(model / "tokenizer_config.json", lambda config: config.pop("chat_template"))
    completion = json.loads(ommat("generate", "--model", model, "--json", "--max-tokens", 1, "abc").stdout)
    assert completion["usage"]["prompt_tokens"] == 3
