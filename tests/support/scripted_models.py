"""Tiny checkpoints whose weights make them say a given text, whatever they are shown."""

import itertools
import json
import re

import numpy as np
from tiny_models import (
    CONFIGS,
    END,
    SPECIAL,
    byte_alphabet,
    random_tensors,
    tokenizer,
    vision_shapes,
    write_model,
    write_safetensors,
)

PAGE = "<doctag><title>Hi</title><text>you</text></doctag>"
TAG = re.compile(r"<[^>]+>")


def write_scripted_model(folder, script=PAGE, loops=False):
    """Each tag of `script` becomes a special token, so `<doctag>` makes it a document model.

    The next token depends on the last alone, so no tag or character may occur twice. With `loops` the last leads back
    to the second.
    """
    write_model(folder, "vision")
    tags = TAG.findall(script)
    words = tokenizer(SPECIAL[: len(SPECIAL) - len(tags)] + tags)  # in place of tiles that no picture has
    (folder / "tokenizer.json").write_text(json.dumps(words))
    config = json.loads((folder / "config.json").read_text())
    config["text_config"]["max_position_embeddings"] = 8192
    (folder / "config.json").write_text(json.dumps(config))

    ids = {token["content"]: token["id"] for token in words["added_tokens"]}
    ids |= {chr(byte): words["model"]["vocab"][spelling] for byte, spelling in enumerate(byte_alphabet())}
    said = [ids[piece] for piece in re.findall(rf"{TAG.pattern}|.", script, re.DOTALL)]
    chain = [ids[":"], *said, said[1] if loops else END]  # the prompt ends in "assistant:"
    assert len(set(chain[:-1])) == len(chain) - 1

    tensors = random_tensors(vision_shapes(CONFIGS["vision"]))
    for name, values in tensors.items():
        if re.search(r"text_model.*(o_proj|down_proj)|lm_head", name):
            values[:] = 0
    embeddings = tensors["model.text_model.embed_tokens.weight"]
    for place, (token, following) in enumerate(itertools.pairwise(chain)):
        embeddings[token] = np.arange(embeddings.shape[1]) == place
        tensors["lm_head.weight"][following, place] = 4
    write_safetensors(folder / "model.safetensors", tensors, "F32")
    return folder
