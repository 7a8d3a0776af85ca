"""The small checkpoints of every family, with the outliers that trained ones are reported to have.

- Outlier channels: a few outputs of each norm are 20 to 100 times the rest, in every token (Dettmers et al., LLM.int8).
  Some hidden units, and some channels of the values and the keys, are as far out. The weights that read such a channel
  are that much smaller, as in SmolVLM's checkpoints, so that it does not drown the others.
- Massive activations: for a few tokens, one hidden unit of the first layer is thousands of times the rest, and writes
  as much into two channels of the residual stream, where it stays (Sun et al., Massive Activations; Yu et al., The
  Super Weight). A few of the encoder's patches get such channels too.
"""

import json
import re
import struct
from unittest import mock

import family_models
import numpy as np
import tiny_models

FAMILIES = ["vision", "llama3", "qwen", "qwen3.5", "gemma-edge", "gemma-dense"]

# For each norm of a block, the layers that read it.
READERS = {
    r"input_layernorm|layer_norm1|norm1": r"self_attn\.[qkv]_proj|attn\.qkv|linear_attn\.in_proj_\w+",
    r"pre_feedforward_layernorm|post_attention_layernorm|layer_norm2|norm2": r"mlp\.(gate_proj|up_proj|(linear_)?fc1)",
}
MARK, MASSIVE_CHANNELS, SUPER_UNIT = 2, [11, 22], 5


def read_tensors(file):
    data = file.read_bytes()
    [length] = struct.unpack_from("<Q", data)
    header = json.loads(data[8 : 8 + length])
    del header["__metadata__"]
    tensors = {}
    for name, entry in header.items():
        start, end = (8 + length + offset for offset in entry["data_offsets"])
        if entry["dtype"] == "BF16":
            values = (np.frombuffer(data[start:end], "<u2").astype("<u4") << 16).view("<f4")
        else:
            values = np.frombuffer(data[start:end], "<f4").copy()
        tensors[name] = values.reshape(entry["shape"])
    return tensors


class Block:
    def __init__(self, tensors, prefix, gain_offset):
        self.tensors = {
            name.removeprefix(prefix): values for name, values in tensors.items() if name.startswith(prefix)
        }
        self.gain_offset = gain_offset  # what the model adds to a norm's stored weight

    def find(self, layer, parts=r"weight"):
        pattern = rf"({layer})\.(linear\.)?({parts})"
        return [values for name, values in self.tensors.items() if re.fullmatch(pattern, name)]

    def turned_together(self, head_size):
        if self.gain_offset:
            return int(
                head_size * family_models.CONFIGS["qwen3.5"]["text_config"]["rope_parameters"]["partial_rotary_factor"]
            )
        # Gemma's encoder turns each half of a head alone.
        return head_size // 2 if "self_attn.k_proj.linear.weight" in self.tensors else head_size

    def scale_outputs(self, layer, channels, factor):
        for values in self.find(layer, "weight|bias"):
            offset = self.gain_offset if "norm" in layer else 0
            values[channels] = (values[channels] + offset) * factor - offset

    def scale_inputs(self, layer, channels, factor):
        for values in self.find(layer):
            values[:, channels] *= factor

    def move_scale(self, source, reader, channels, factor):
        if self.find(source) and self.find(reader):
            self.scale_outputs(source, channels, factor)
            self.scale_inputs(reader, channels, 1 / factor)


def plant_outlier_channels(block):
    for norms, readers in READERS.items():
        norm = next(name for name in norms.split("|") if block.find(name))
        for channel, factor in [(7, 128), (20, 32), (13, 1 / 32)]:
            block.move_scale(norm, readers, channel, factor)
    block.move_scale(r"mlp\.(up_proj|(linear_)?fc1)", r"mlp\.(down_proj|(linear_)?fc2)", [17, 44], 256)

    # Both channels of a rotary pair, or else turning them would change the scores.
    for gain in block.find(r"self_attn\.k_norm"):
        pair = [1, 1 + block.turned_together(len(gain)) // 2]
        block.scale_outputs(r"self_attn\.k_norm", pair, 32)
        block.scale_outputs(r"self_attn\.q_norm", pair, 1 / 32)
    # Gemma does not divide its scores by the root of the head size. With gains near 1 and random weights, attention
    # would be so sharp that even bfloat16's rounding took the model past the bound, with or without outliers.
    if block.find("pre_feedforward_layernorm"):
        block.scale_outputs(r"self_attn\.q_norm", slice(None), 1 / 8)
    # SigLIP has no rotation and no norms of heads, so its projections' own channels are scaled.
    if block.find(r"self_attn\.out_proj"):
        block.move_scale(r"self_attn\.v_proj", r"self_attn\.out_proj", [3], 64)
        block.scale_outputs(r"self_attn\.k_proj", [4], 32)
        block.scale_outputs(r"self_attn\.q_proj", [4], 1 / 32)

    # Trained bounds would have let the outliers through.
    for bound in block.find(r".*", r"(in|out)put_(min|max)"):
        bound *= 1024


def plant_massive_tokens(tensors, first_block):
    """The token that begins a prompt, newlines and full stops are marked in a channel that no other token uses."""
    [embeddings] = [values for name, values in tensors.items() if name.endswith("embed_tokens.weight")]
    tensors.setdefault("lm_head.weight", embeddings.copy())
    embeddings[:, MARK] = 0
    embeddings[[ord("\n"), ord("."), 256 + len(tiny_models.MERGES)], MARK] = 0.5
    first_block.scale_outputs(r"self_attn\.o_proj|linear_attn\.out_proj", MARK, 0)
    for name, values in tensors.items():
        if re.search(r"(modality_projection\.proj|merger\.linear_fc2|embedding_projection)\.", name):
            values[MARK] = 0
    first_block.scale_outputs(r"mlp\.(gate|up)_proj", SUPER_UNIT, 0)
    for weight in first_block.find(r"mlp\.(gate|up)_proj"):
        weight[SUPER_UNIT, MARK] = 32
    [down] = first_block.find(r"mlp\.down_proj")
    down[MASSIVE_CHANNELS, SUPER_UNIT] = [2, -1]


def plant_massive_patches(tensors):
    for name, table in tensors.items():
        if re.search(r"position_embedding|pos_embed", name) and "text_model" not in name:
            table[..., ::13, MASSIVE_CHANNELS] = [1024, -256]


def write_plain_model(folder, name):
    if name not in family_models.CONFIGS:
        return tiny_models.write_model(folder, name)
    # DeltaNet's heads get their published size. Random ones of ten channels magnify any rounding, outliers or not.
    sizes = {"linear_key_head_dim": 128, "linear_value_head_dim": 128} if name == "qwen3.5" else {}
    with mock.patch.dict(family_models.CONFIGS[name]["text_config"], sizes):
        return family_models.write_model(folder, name)


def write_outlier_model(folder, name):
    write_plain_model(folder, name)
    tensors = read_tensors(folder / "model.safetensors")
    prefixes = sorted({found[0] for key in tensors if (found := re.match(r".*\.(layers|blocks)\.\d+\.", key))})
    blocks = {at: Block(tensors, at, int(name == "qwen3.5" and "language_model" in at)) for at in prefixes}
    for block in blocks.values():
        plant_outlier_channels(block)
    if name != "siglip":
        [first] = [block for at, block in blocks.items() if at.endswith("layers.0.") and "encoder" not in at]
        plant_massive_tokens(tensors, first)
    plant_massive_patches(tensors)
    tiny_models.write_safetensors(folder / "model.safetensors", tensors, "BF16")
    return folder
