"""Times transformers on one picture, in a process of its own so that its memory is its own."""

import json
import os
import sys
import time

import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

from harness.setting import MODEL, model_folder, peak_memory


class Stopwatch:
    """A streamer, which is handed the prompt and then each token."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, _: object) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        pass


def main(picture: str, prompt: str, tokens: int, threads: int, number_type: str, name: str = MODEL) -> None:
    torch.set_num_threads(threads)
    processor = AutoProcessor.from_pretrained(model_folder(name))
    model = AutoModelForImageTextToText.from_pretrained(model_folder(name), dtype=getattr(torch, number_type))
    model.generate(torch.tensor([[1, 2, 3]]), max_new_tokens=2)

    start = time.perf_counter()
    messages = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": prompt}]}]
    text = processor.apply_chat_template(messages, add_generation_prompt=True)
    inputs = processor(text=text, images=[Image.open(picture)], return_tensors="pt").to(model.dtype)
    watch = Stopwatch()
    model.generate(**inputs, max_new_tokens=tokens, do_sample=False, use_cache=True, streamer=watch)
    times = watch.times[1:]
    figures = {
        "first_token": times[0] - start,
        "decoding": (len(times) - 1) / (times[-1] - times[0]),
        "memory": peak_memory(os.getpid()),
        "prompt_tokens": inputs["input_ids"].shape[1],
        "answer_tokens": len(times),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]), *sys.argv[5:])
