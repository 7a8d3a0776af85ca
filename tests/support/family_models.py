"""Checkpoints of Qwen3-VL, Qwen3.5 and Gemma 4 with seeded random weights, under the published tensor names.

The tiny ones have every feature switched on, and norms and biases far from their defaults, so that a missed term shows.
The others have the published shapes, for benchmarks.
"""

import importlib
import json
import re
import struct
import sys
from pathlib import Path
from typing import Any

import numpy as np

tiny_models = importlib.import_module("tiny_models")

Json = dict[str, Any]
Shapes = dict[str, tuple[int, ...]]

SPECIAL = ["<|begin|>", "<|end|>", "<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"]
SPECIAL += ["<|image>", "<image|>", "<|image|>", "<|video|>", "<|audio>", "<audio|>", "<|audio|>"]
ID = {token: 256 + len(tiny_models.MERGES) + place for place, token in enumerate(SPECIAL)}
VOCABULARY = max(ID.values()) + 1

QWEN_TEMPLATE = (
    "{% for m in messages %}<|begin|>{{ m.role }}\n{% for part in m.content %}"
    "{{ part.text if part.type == 'text' else '<|vision_start|><|' + part.type + '_pad|><|vision_end|>' }}"
    "{% endfor %}<|end|>\n{% endfor %}<|begin|>assistant\n"
)
# As in the first published one, a system prompt must come as a string.
GEMMA_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{{ m.role }}\n{% if m.role == 'system' %}{{ m.content | trim }}{% else %}"
    "{% for part in m.content %}{{ part.text | trim if part.type == 'text' else '\n\n<|' + part.type + '|>\n\n' }}"
    "{% endfor %}{% endif %}<|end|>\n{% endfor %}model\n"
)


def sized(layers: int, width: int, hidden: int, heads: int, kv_heads: int, head_size: int) -> Json:
    keys = ["num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads"]
    return dict(zip(keys, (layers, width, hidden, heads, kv_heads), strict=True)) | {"head_dim": head_size}


def qwen(text: Json, sections: list[int], vision: Json) -> Json:
    rope = {"rope_type": "default", "mrope_interleaved": True, "mrope_section": sections}
    names = {"image": "image_pad", "video": "video_pad", "vision_start": "vision_start", "vision_end": "vision_end"}
    return {f"{key}_token_id": ID[f"<|{name}|>"] for key, name in names.items()} | {
        "model_type": "qwen3_vl",
        "tie_word_embeddings": True,
        "text_config": {"rope_scaling": rope, "max_position_embeddings": 262_144} | text,
        "vision_config": {"out_hidden_size": text["hidden_size"]} | vision,
    }


def qwen3_5(text: Json, rope: Json, delta_net: tuple[int, int, int, int], vision: Json) -> Json:
    keys = ["linear_num_key_heads", "linear_num_value_heads", "linear_key_head_dim", "linear_value_head_dim"]
    config = qwen(text | dict(zip(keys, delta_net, strict=True)), [], vision | {"deepstack_visual_indexes": []})
    kinds = ["linear_attention" if (index + 1) % 4 else "full_attention" for index in range(text["num_hidden_layers"])]
    config["text_config"] |= {"rope_parameters": config["text_config"].pop("rope_scaling") | rope}
    config["text_config"] |= {"layer_types": text.get("layer_types", kinds), "linear_conv_kernel_dim": 4}
    return config | {"model_type": "qwen3_5"}


def gemma(text: Json, period: int, vision: Json) -> Json:
    kinds = ["sliding_attention"] * (period - 1) + ["full_attention"]
    rope = {
        "sliding_attention": {"rope_type": "default", "rope_theta": 10_000.0},
        "full_attention": {"rope_type": "proportional", "rope_theta": 1e6, "partial_rotary_factor": 0.25},
    }
    usual = {"layer_types": kinds * (text["num_hidden_layers"] // period), "rope_parameters": rope}
    usual |= {"vocab_size_per_layer_input": text["vocab_size"], "final_logit_softcapping": 30.0}
    return {f"{kind}_token_id": ID[f"<|{kind}|>"] for kind in ("image", "video", "audio")} | {
        "model_type": "gemma4",
        "text_config": usual | text,
        "vision_config": {"rope_parameters": {"rope_type": "default", "rope_theta": 100.0}} | vision,
    }


TINY = {"vocab_size": VOCABULARY, "rms_norm_eps": 1e-3}
TINY_GEMMA = TINY | {"sliding_window": 48, "final_logit_softcapping": 4.0, "pad_token_id": 7}
TINY_GEMMA_VISION = sized(2, 36, 50, 2, 2, 12) | {"patch_size": 4, "position_embedding_size": 900}
CONFIGS: dict[str, Json] = {
    "qwen": qwen(
        TINY | sized(4, 72, 100, 4, 2, 24) | {"rope_theta": 50},
        [6, 4, 2],
        {"depth": 3, "hidden_size": 36, "intermediate_size": 50, "num_heads": 3, "patch_size": 4}
        | {"num_position_embeddings": 49, "deepstack_visual_indexes": [0, 2]},
    ),
    # With more heads of values than of keys, as from 4B on.
    "qwen3.5": qwen3_5(
        TINY
        | sized(5, 72, 100, 4, 2, 24)
        | {"attention_bias": True, "layer_types": ["linear_attention", "full_attention"] * 2 + ["linear_attention"]},
        {"mrope_section": [3, 2, 1], "rope_theta": 50, "partial_rotary_factor": 0.5},
        (2, 4, 10, 36),
        {"depth": 2, "hidden_size": 36, "intermediate_size": 50, "num_heads": 3, "patch_size": 4}
        | {"num_position_embeddings": 49},
    ),
    # As E2B and E4B are.
    "gemma-edge": gemma(
        TINY_GEMMA
        | sized(6, 72, 100, 4, 1, 20)
        | {"global_head_dim": 40, "hidden_size_per_layer_input": 10}
        | {"num_kv_shared_layers": 3, "use_double_wide_mlp": True},
        3,
        TINY_GEMMA_VISION | {"use_clipped_linears": True},
    ),
    # As the larger ones are, and written as transformers now saves a config.
    "gemma-dense": gemma(
        TINY_GEMMA
        | sized(4, 72, 100, 4, 2, 20)
        | {"per_layer_config": {layer: {"head_dim": 40, "num_key_value_heads": 1} for layer in "13"}}
        | {"hidden_size_per_layer_input": 0, "attention_k_eq_v": True, "use_bidirectional_attention": "vision"},
        2,
        TINY_GEMMA_VISION | {"standardize": True},
    ),
    "Qwen3-VL-2B": qwen(
        sized(28, 2048, 6144, 16, 8, 128) | {"vocab_size": 151_936, "rope_theta": 5_000_000},
        [24, 20, 20],
        {"depth": 24, "hidden_size": 1024, "intermediate_size": 4096, "num_heads": 16, "patch_size": 16}
        | {"num_position_embeddings": 2304, "deepstack_visual_indexes": [5, 11, 17]},
    ),
    "Qwen3.5-2B": qwen3_5(
        sized(24, 2048, 6144, 8, 2, 256) | {"vocab_size": 248_320},
        {"mrope_section": [11, 11, 10], "rope_theta": 10_000_000, "partial_rotary_factor": 0.25},
        (16, 16, 128, 128),
        {"depth": 24, "hidden_size": 1024, "intermediate_size": 4096, "num_heads": 16, "patch_size": 16}
        | {"num_position_embeddings": 2304},
    ),
    "gemma-4-E2B": gemma(
        sized(35, 1536, 6144, 8, 1, 256)
        | {"vocab_size": 262_144, "global_head_dim": 512, "hidden_size_per_layer_input": 256, "sliding_window": 512}
        | {"num_kv_shared_layers": 20, "use_double_wide_mlp": True},
        5,
        sized(16, 768, 3072, 12, 12, 64)
        | {"patch_size": 16, "position_embedding_size": 10_240, "use_clipped_linears": True},
    ),
}


def weights(prefix: str, layers: Shapes, bias: bool = False) -> Shapes:
    biases = {f"{prefix}{name}.bias": shape[:1] for name, shape in layers.items()} if bias else {}
    return {f"{prefix}{name}.weight": shape for name, shape in layers.items()} | biases


def block(config: Json, norms: list[str]) -> Shapes:
    width, hidden, head = config["hidden_size"], config["intermediate_size"], config["head_dim"]
    queries, keys = config["num_attention_heads"] * head, config["num_key_value_heads"] * head
    attention: Shapes = {"q_proj": (queries, width), "k_proj": (keys, width), "v_proj": (keys, width)}
    attention |= {"o_proj": (width, queries), "q_norm": (head,), "k_norm": (head,)}
    layers: Shapes = {f"{name}_layernorm": (width,) for name in ["input", "post_attention", *norms]}
    layers |= {"mlp.gate_proj": (hidden, width), "mlp.up_proj": (hidden, width), "mlp.down_proj": (width, hidden)}
    return layers | {f"self_attn.{name}": shape for name, shape in attention.items()}


def qwen3_5_block(at: str, text: Json, kind: str) -> Shapes:
    layers, width = block(text, []), text["hidden_size"]
    if kind == "full_attention":
        layers["self_attn.q_proj"] = (2 * text["num_attention_heads"] * text["head_dim"], width)
        projections = {name: shape for name, shape in layers.items() if re.fullmatch("self_attn.._proj", name)}
        return weights(at, layers) | weights(at, projections, text.get("attention_bias", False))
    heads, size = text["linear_num_value_heads"], text["linear_value_head_dim"]
    channels = 2 * text["linear_num_key_heads"] * text["linear_key_head_dim"] + heads * size
    own: Shapes = {"in_proj_qkv": (channels, width), "in_proj_z": (heads * size, width), "in_proj_b": (heads, width)}
    own |= {"in_proj_a": (heads, width), "conv1d": (channels, 1, 4), "norm": (size,), "out_proj": (width, heads * size)}
    shapes = weights(at, {name: shape for name, shape in layers.items() if "self_attn" not in name})
    return shapes | weights(at + "linear_attn.", own) | {f"{at}linear_attn.{x}": (heads,) for x in ("A_log", "dt_bias")}


def qwen_shapes(text: Json, vision: Json) -> Shapes:
    width, hidden, patch = vision["hidden_size"], vision["intermediate_size"], vision["patch_size"]
    shapes = weights("model.visual.", {"patch_embed.proj": (width, 3, 2, patch, patch)}, bias=True)
    shapes["model.visual.pos_embed.weight"] = (vision["num_position_embeddings"], width)
    layers: Shapes = {"norm1": (width,), "attn.qkv": (3 * width, width), "attn.proj": (width, width)}
    layers |= {"norm2": (width,), "mlp.linear_fc1": (hidden, width), "mlp.linear_fc2": (width, hidden)}
    for index in range(vision["depth"]):
        shapes |= weights(f"model.visual.blocks.{index}.", layers, bias=True)
    merger: Shapes = {"linear_fc1": (4 * width, 4 * width), "linear_fc2": (text["hidden_size"], 4 * width)}
    shapes |= weights("model.visual.merger.", merger | {"norm": (width,)}, bias=True)
    for index in range(len(vision["deepstack_visual_indexes"])):
        shapes |= weights(f"model.visual.deepstack_merger_list.{index}.", merger | {"norm": (4 * width,)}, bias=True)
    for index in range(text["num_hidden_layers"]):
        at, kinds = f"model.language_model.layers.{index}.", text.get("layer_types")
        shapes |= qwen3_5_block(at, text, kinds[index]) if kinds else weights(at, block(text, []))
    return shapes


GEMMA_NORMS = ["pre_feedforward", "post_feedforward"]


def gemma_text_shapes(text: Json) -> Shapes:
    width, extra, count = text["hidden_size"], text["hidden_size_per_layer_input"], text["num_hidden_layers"]
    shapes: Shapes = {}
    for index, kind in enumerate(text["layer_types"]):
        own, absent = dict(text), []
        if kind == "full_attention":
            own |= text.get("per_layer_config", {}).get(str(index)) or {"head_dim": text["global_head_dim"]}
            absent += ["self_attn.v_proj"] * text.get("attention_k_eq_v", False)
        if index >= count - text.get("num_kv_shared_layers", 0):
            own["intermediate_size"] *= 2
            absent += ["self_attn.k_proj", "self_attn.v_proj", "self_attn.k_norm"]
        layers = {name: shape for name, shape in block(own, GEMMA_NORMS).items() if name not in absent}
        if extra:
            layers |= {"per_layer_input_gate": (extra, width), "per_layer_projection": (width, extra)}
            layers |= {"post_per_layer_input_norm": (width,)}
        at = f"model.language_model.layers.{index}."
        shapes |= weights(at, layers) | {at + "layer_scalar": (1,)}
    if extra:
        tables: Shapes = {"embed_tokens_per_layer": (text["vocab_size"], count * extra)}
        tables |= {"per_layer_model_projection": (count * extra, width), "per_layer_projection_norm": (extra,)}
        shapes |= weights("model.language_model.", tables)
    return shapes


def gemma_shapes(text: Json, vision: Json) -> Shapes:
    width, at = vision["hidden_size"], "model.vision_tower."
    shapes = weights(at, {"patch_embedder.input_proj": (width, 3 * vision["patch_size"] ** 2)})
    shapes[at + "patch_embedder.position_embedding_table"] = (2, vision["position_embedding_size"], width)
    bounds = ["input_min", "input_max", "output_min", "output_max"] * vision.get("use_clipped_linears", False)
    for index in range(vision["num_hidden_layers"]):
        for name, shape in block(vision, GEMMA_NORMS).items():
            layer = f"{at}encoder.layers.{index}.{name}."
            shapes[layer + ("weight" if len(shape) == 1 else "linear.weight")] = shape
            shapes |= {layer + bound: () for bound in bounds if len(shape) == 2}
    if vision.get("standardize"):
        shapes |= {at + "std_bias": (width,), at + "std_scale": (width,)}
    shapes["model.embed_vision.embedding_projection.weight"] = (text["hidden_size"], width)
    return shapes | gemma_text_shapes(text)


def shapes_of(config: Json) -> Shapes:
    text = config["text_config"]
    ends: Shapes = {"embed_tokens": (text["vocab_size"], text["hidden_size"]), "norm": (text["hidden_size"],)}
    rest = gemma_shapes if config["model_type"] == "gemma4" else qwen_shapes
    return weights("model.language_model.", ends) | rest(text, config["vision_config"])


def write_weights(file: Path, shapes: Shapes) -> None:
    """In bfloat16. A large tensor repeats one random piece, as drawing billions of numbers would be slow."""
    piece = 1_000_003
    header, end = {"__metadata__": {"format": "pt"}}, 0
    entries: Json = {}
    for name, shape in shapes.items():
        start, end = end, end + 2 * int(np.prod(shape))
        entries[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header | entries).encode()
    text += b" " * (-len(text) % 64 + 56)
    is_qwen3_5 = any("linear_attn" in name for name in shapes)
    random = np.random.RandomState(1)  # its stream is frozen across NumPy's versions
    with file.open("wb") as out:
        out.write(struct.pack("<Q", len(text)) + text)
        for name, shape in shapes.items():
            count = int(np.prod(shape))
            values = random.randint(-127, 128, min(count, piece)).astype(np.float32)
            if len(shape) > 1:
                values /= 128 if "position" in name else 2 ** round(np.log2(64 * np.sqrt(np.prod(shape[1:]))))
            elif name.endswith("A_log"):
                values = values / 32 - 4  # some heads forget within a token, and some in a thousand
            elif is_qwen3_5 and re.search(r"language_model.*(_|model.)norm|layernorm", name):
                values = values // 2 / 128  # the model adds 1
            else:
                values = values / 512 if name.endswith("bias") else 1 + values // 2 / 128
            stored = ((-values if name.endswith("_min") else values).view("<u4") >> 16).astype("<u2")
            for first in range(0, count, piece):
                out.write(stored[: count - first].tobytes())


def processor_files(config: Json) -> dict[str, Json]:
    patch = {"patch_size": config["vision_config"]["patch_size"]}
    if config["model_type"] == "gemma4":
        parts = {
            "image_processor": patch | {"image_processor_type": "Gemma4ImageProcessor", "max_soft_tokens": 280},
            "video_processor": patch | {"video_processor_type": "Gemma4VideoProcessor", "num_frames": 4},
            "feature_extractor": {"feature_extractor_type": "Gemma4AudioFeatureExtractor"},
        }
        return {"processor_config.json": {"processor_class": "Gemma4Processor"} | parts}
    unit = (2 * patch["patch_size"]) ** 2
    common = patch | {"processor_class": "Qwen3VLProcessor", "image_mean": [0.4, 0.5, 0.6], "image_std": [0.5] * 3}
    images = {"image_processor_type": "Qwen2VLImageProcessorFast"}
    videos = {"video_processor_type": "Qwen3VLVideoProcessor"}
    return {
        "preprocessor_config.json": common | images | {"size": {"shortest_edge": 4 * unit, "longest_edge": 2**24}},
        "video_preprocessor_config.json": common
        | videos
        | {"size": {"shortest_edge": 256, "longest_edge": 400 * unit}},
    }


def write_model(folder: Path, name: str) -> Path:
    config = CONFIGS[name]
    folder.mkdir(parents=True, exist_ok=True)
    tokens = {"bos_token": "<|begin|>", "eos_token": "<|end|>", "pad_token": "<|end|>"}
    settings: Json = {"tokenizer_class": "PreTrainedTokenizerFast"} | tokens
    if config["model_type"] == "gemma4":
        image = {"image_token": "<|image|>", "boi_token": "<|image>", "eoi_token": "<image|>"}
        audio = {"audio_token": "<|audio|>", "boa_token": "<|audio>", "eoa_token": "<audio|>"}
        settings["extra_special_tokens"] = image | audio
    files = processor_files(config) | {
        "tokenizer.json": tiny_models.tokenizer(SPECIAL),
        "tokenizer_config.json": settings,
        "generation_config.json": {"eos_token_id": [ID["<|end|>"]]},
        "config.json": config,
    }
    write_weights(folder / "model.safetensors", shapes_of(config))
    (folder / "chat_template.jinja").write_text(GEMMA_TEMPLATE if config["model_type"] == "gemma4" else QWEN_TEMPLATE)
    for file, content in files.items():
        (folder / file).write_text(json.dumps(content, indent=1))
    return folder


if __name__ == "__main__":
    for model in ("qwen3.5", "gemma-edge", "gemma-dense"):  # those that the scheduler's tests run
        write_model(Path(sys.argv[1]) / model, model)
