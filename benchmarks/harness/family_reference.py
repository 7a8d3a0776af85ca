"""Times transformers in a process of its own: family_reference FOLDER DTYPE PROMPT TOKENS PICTURE..."""

import json
import os
import sys
import time
from typing import Any

import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

from harness.reference import Stopwatch
from harness.setting import peak_memory


def load(folder: str, dtype: str) -> Any:
    """A table that is only looked up in stays mapped in bfloat16: Gemma 4's would take 9 GB more in float32."""
    model = AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.bfloat16)
    for name, tensor in [*model.named_parameters(), *model.named_buffers()]:
        if tensor.dtype == torch.bfloat16 and "embed_tokens_per_layer" not in name:
            tensor.data = tensor.data.to(getattr(torch, dtype))
    return model


def measure(model: Any, processor: Any, picture: str, prompt: str, tokens: int) -> dict[str, float]:
    start = time.perf_counter()
    messages = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": prompt}]}]
    text = processor.apply_chat_template(messages, add_generation_prompt=True)
    inputs = processor(text=text, images=[Image.open(picture)], return_tensors="pt", add_special_tokens=False)
    watch = Stopwatch()
    out = model.generate(
        **inputs,
        max_new_tokens=tokens,
        do_sample=False,
        streamer=watch,
        output_logits=True,
        return_dict_in_generate=True,
    )
    times = watch.times[1:]
    return {
        "prompt_tokens": inputs["input_ids"].shape[1],
        "first_token": times[0] - start,
        "decoding": (len(times) - 1) / (times[-1] - times[0]),
        "memory": peak_memory(os.getpid()),
        "logprob": float(out.logits[0].double().log_softmax(-1).max()),
    }


def main(folder: str, dtype: str, prompt: str, tokens: str, *pictures: str) -> None:
    processor, model = AutoProcessor.from_pretrained(folder), load(folder, dtype)
    model.generate(torch.tensor([[1, 2, 3]]), max_new_tokens=2)
    print(json.dumps([measure(model, processor, picture, prompt, int(tokens)) for picture in pictures]))


if __name__ == "__main__":
    main(*sys.argv[1:])
