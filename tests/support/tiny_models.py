"""Small checkpoints with seeded random weights and awkward sizes: tiny_models.py FOLDER writes them all.

Norms and biases are far from their defaults, so that a missed term shows. Every value is exact in float16 and
bfloat16, so one reference serves all three ways of storing them.
"""

import json
import struct
import sys
from pathlib import Path

import numpy as np

SPECIAL = ["<|begin|>", "<|end|>", "<fake_token_around_image>", "<image>", "<end_of_utterance>", "<global-img>"]
SPECIAL += [f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7)]
MERGES = [("Ċ", "Ċ"), ("Ġ", "t"), ("h", "e"), ("Ġt", "he"), ("i", "s"), ("Ġ", "is")]
VOCABULARY = 256 + len(MERGES) + len(SPECIAL)
END = 256 + len(MERGES) + SPECIAL.index("<|end|>")

VISION_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{{ m.role }}:{% for part in m.content %}"
    "{{ '<image>' if part.type == 'image' else part.text }}{% endfor %}{{ eos_token }}\n{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)
TOOLS_TEMPLATE = (
    "{{ bos_token }}{% if tools %}tools:{% for tool in tools %}{{ tool.function | tojson }}{% endfor %}"
    "{{ eos_token }}\n{% endif %}"
    "{% for m in messages %}{{ m.role }}:{% for part in m.content %}"
    "{{ '<image>' if part.type == 'image' else part.text }}{% endfor %}"
    "{% for call in m.tool_calls %}<tool_call>"
    "{{ {'name': call.function.name, 'arguments': call.function.arguments} | tojson }}</tool_call>{% endfor %}"
    "{{ eos_token }}\n{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}"
)
TEXT_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{{ m.role }}\n{{ m.content | trim }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}assistant\n{% endif %}"
)

TEXT = {
    "model_type": "llama",
    "vocab_size": VOCABULARY,
    "hidden_size": 72,
    "intermediate_size": 100,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 20,
    "max_position_embeddings": 1024,
    "rms_norm_eps": 1e-3,
    "rope_theta": 500,
    "eos_token_id": END,
}
LLAMA3_ROPE = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
VISION = {"hidden_size": 36, "intermediate_size": 50, "num_hidden_layers": 2, "num_attention_heads": 3}
CONFIGS = {
    "vision": {
        "model_type": "idefics3",
        "image_token_id": 256 + len(MERGES) + SPECIAL.index("<image>"),
        "scale_factor": 2,
        "tie_word_embeddings": False,
        "pad_token_id": 0,
        "eos_token_id": END,
        "text_config": TEXT,
        "vision_config": VISION | {"image_size": 42, "patch_size": 7},
    },
    "llama3": TEXT
    | {
        "tie_word_embeddings": True,
        "attention_bias": True,
        "mlp_bias": True,
        "rope_scaling": LLAMA3_ROPE | {"original_max_position_embeddings": 64},
    },
    "linear-rope": TEXT | {"rope_parameters": {"rope_type": "linear", "factor": 4.0, "rope_theta": 2000.0}},
}
CONFIGS["tools"] = CONFIGS["vision"]
# As in some real ones, the picture's side is no multiple of the patch's.
CONFIGS["siglip"] = {
    "model_type": "siglip",
    "vision_config": VISION | {"hidden_size": 24, "image_size": 44, "patch_size": 7},
    "text_config": VISION | {"vocab_size": VOCABULARY, "projection_size": 24, "max_position_embeddings": 64},
}


def byte_alphabet():
    """The printable character that a byte-level tokenizer spells each byte with."""
    plain = [*range(33, 127), *range(161, 173), *range(174, 256)]
    moved = [byte for byte in range(256) if byte not in plain]
    return [chr(byte if byte in plain else 256 + moved.index(byte)) for byte in range(256)]


def tokenizer(special=SPECIAL):
    words = byte_alphabet() + ["".join(pair) for pair in MERGES]
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    return {
        "version": "1.0",
        "added_tokens": [{"id": len(words) + i, "content": token} | flags for i, token in enumerate(special)],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": {word: i for i, word in enumerate(words)}, "merges": MERGES},
    }


def text_shapes(config, prefix):
    width, hidden, head = config["hidden_size"], config["intermediate_size"], config["head_dim"]
    queries, keys = config["num_attention_heads"] * head, config["num_key_value_heads"] * head
    layers = {
        "self_attn.q_proj": (queries, width),
        "self_attn.k_proj": (keys, width),
        "self_attn.v_proj": (keys, width),
        "self_attn.o_proj": (width, queries),
        "mlp.gate_proj": (hidden, width),
        "mlp.up_proj": (hidden, width),
        "mlp.down_proj": (width, hidden),
    }
    shapes = {f"{prefix}embed_tokens.weight": (VOCABULARY, width), f"{prefix}norm.weight": (width,)}
    if not config.get("tie_word_embeddings"):
        shapes["lm_head.weight"] = (VOCABULARY, width)
    for index in range(config["num_hidden_layers"]):
        at = f"{prefix}layers.{index}."
        shapes |= {f"{at}{norm}.weight": (width,) for norm in ("input_layernorm", "post_attention_layernorm")}
        shapes |= {f"{at}{name}.weight": shape for name, shape in layers.items()}
        if config.get("mlp_bias"):
            shapes |= {f"{at}{name}.bias": shape[:1] for name, shape in layers.items()}
    return shapes


def with_biases(prefix, layers):
    weights = {f"{prefix}{name}.weight": shape for name, shape in layers.items()}
    return weights | {f"{prefix}{name}.bias": shape[:1] for name, shape in layers.items()}


def siglip_layers(config):
    width, hidden = config["hidden_size"], config["intermediate_size"]
    layers = {}
    for index in range(config["num_hidden_layers"]):
        at = f"encoder.layers.{index}."
        layers |= {f"{at}self_attn.{name}_proj": (width, width) for name in ("q", "k", "v", "out")}
        layers |= {f"{at}layer_norm1": (width,), f"{at}layer_norm2": (width,)}
        layers |= {f"{at}mlp.fc1": (hidden, width), f"{at}mlp.fc2": (width, hidden)}
    return layers


def vision_tower_shapes(config, prefix):
    width = config["hidden_size"]
    layers = {"embeddings.patch_embedding": (width, 3, 7, 7), "post_layernorm": (width,)} | siglip_layers(config)
    return with_biases(prefix, layers) | {f"{prefix}embeddings.position_embedding.weight": (36, width)}


def vision_shapes(config):
    width = VISION["hidden_size"]
    shapes = vision_tower_shapes(VISION, "model.vision_model.")
    shapes["model.connector.modality_projection.proj.weight"] = (TEXT["hidden_size"], 4 * width)
    return shapes | text_shapes(config["text_config"], "model.text_model.")


def siglip_shapes(config):
    vision, text = config["vision_config"], config["text_config"]
    width, hidden, text_width = vision["hidden_size"], vision["intermediate_size"], text["hidden_size"]
    head = {"attention.out_proj": (width, width), "layernorm": (width,)}
    head |= {"mlp.fc1": (hidden, width), "mlp.fc2": (width, hidden)}
    text_layers = siglip_layers(text) | {"final_layer_norm": (text_width,), "head": (width, text_width)}
    return {
        **vision_tower_shapes(vision, "vision_model."),
        **with_biases("vision_model.head.", head),
        "vision_model.head.probe": (1, 1, width),
        "vision_model.head.attention.in_proj_weight": (3 * width, width),
        "vision_model.head.attention.in_proj_bias": (3 * width,),
        **with_biases("text_model.", text_layers),
        "text_model.embeddings.token_embedding.weight": (VOCABULARY, text_width),
        "text_model.embeddings.position_embedding.weight": (text["max_position_embeddings"], text_width),
    }


def siglip_files():
    end = {"id": "<|end|>", "ids": [END], "tokens": ["<|end|>"]}
    text = [{"Sequence": {"id": "A", "type_id": 0}}, {"SpecialToken": {"id": "<|end|>", "type_id": 0}}]
    ending = {"type": "TemplateProcessing", "single": text, "pair": text, "special_tokens": {"<|end|>": end}}
    return {
        "tokenizer.json": tokenizer() | {"post_processor": ending},
        "tokenizer_config.json": {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "eos_token": "<|end|>",
            "pad_token": "<|begin|>",
        },
        "preprocessor_config.json": {
            "image_processor_type": "SiglipImageProcessor",
            "size": {"height": 44, "width": 44},
            "image_mean": [0.4, 0.5, 0.6],
            "image_std": [0.2, 0.3, 0.4],
            "resample": 2,
        },
    }


def random_tensors(shapes):
    random = np.random.RandomState(1)  # its stream is frozen across NumPy's versions
    tensors = {}
    for name, shape in shapes.items():
        values = random.randint(-127, 128, shape).astype(np.float32)
        if len(shape) > 1:
            tensors[name] = values / 2 ** round(np.log2(64 * np.sqrt(np.prod(shape[1:]))))
        else:
            tensors[name] = values / 512 if name.endswith("bias") else 1 + values // 2 / 128
    return tensors


def write_safetensors(file, tensors, dtype):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, values in tensors.items():
        stored = {"F32": values, "F16": values.astype("<f2"), "BF16": (values.view("<u4") >> 16).astype("<u2")}[dtype]
        header[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": [len(data), len(data) + stored.nbytes]}
        data += stored.tobytes()
    text = json.dumps(header).encode()
    file.write_bytes(struct.pack("<Q", len(text)) + text + data)


def write_model(folder, name, dtype="F32", shards=1):
    folder.mkdir(parents=True, exist_ok=True)
    config = CONFIGS[name]
    files = {
        "config.json": config,
        "tokenizer.json": tokenizer(),
        "tokenizer_config.json": {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "bos_token": "<|begin|>",
            "eos_token": "<|end|>",
            "pad_token": "<|end|>",
        },
    }
    if name == "siglip":
        files |= siglip_files()
        tensors = random_tensors(siglip_shapes(config))
        tensors |= {"logit_scale": np.float32([3]), "logit_bias": np.float32([-2])}
    elif "vision_config" in config:
        tensors = random_tensors(vision_shapes(config))
        (folder / "chat_template.jinja").write_text(TOOLS_TEMPLATE if name == "tools" else VISION_TEMPLATE)
        files["processor_config.json"] = {"processor_class": "Idefics3Processor", "image_seq_len": 9}
        files["preprocessor_config.json"] = {
            "image_processor_type": "Idefics3ImageProcessor",
            "size": {"longest_edge": 168},
            "max_image_size": {"longest_edge": 42},
            "image_mean": [0.4, 0.5, 0.6],
            "image_std": [0.2, 0.3, 0.4],
            "resample": 1,
        }
    else:
        tensors = random_tensors(text_shapes(config, "model."))
        files["tokenizer_config.json"]["chat_template"] = TEXT_TEMPLATE

    names = (
        [f"model-{i + 1:05}-of-{shards:05}.safetensors" for i in range(shards)] if shards > 1 else ["model.safetensors"]
    )
    homes = {tensor: names[i % shards] for i, tensor in enumerate(tensors)}
    for shard in names:
        write_safetensors(folder / shard, {key: value for key, value in tensors.items() if homes[key] == shard}, dtype)
    if shards > 1:
        files["model.safetensors.index.json"] = {"metadata": {}, "weight_map": homes}
    for file, content in files.items():
        (folder / file).write_text(json.dumps(content, indent=1))
    return folder


if __name__ == "__main__":
    for model in CONFIGS:
        write_model(Path(sys.argv[1]) / model, model)
