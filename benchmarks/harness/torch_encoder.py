"""Times a tile through the vision encoder and its connector in PyTorch in bfloat16, in a process of its own."""

import json
import sys
import time

import torch
from transformers import AutoModelForImageTextToText

from harness.setting import model_folder

# A CPU without bfloat16 instructions would take minutes for a photo's tiles.
ENOUGH_SECONDS = 10


def main(tiles: int, threads: int) -> None:
    torch.set_num_threads(threads)
    model = AutoModelForImageTextToText.from_pretrained(model_folder(), dtype=torch.bfloat16).model
    times: list[float] = []
    while len(times) <= tiles and sum(times[1:]) < ENOUGH_SECONDS:
        pixels = (2 * torch.rand(1, 3, 512, 512) - 1).bfloat16()
        start = time.perf_counter()
        with torch.inference_mode():
            model.connector(model.vision_model(pixels).last_hidden_state)
        times.append(time.perf_counter() - start)
    print(json.dumps(sum(times[1:]) / len(times[1:])))  # the first tile warms it up


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
