"""Embeds a folder with Pillow and OpenVINO, set for throughput, in a process of its own. Loading is not timed."""

import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from harness.openvino_encoder import openvino
from harness.setting import EMBEDDER, PEERS, model_folder

PICTURE = (1, 3, 224, 224)


def converted() -> Path:
    file = PEERS / f"{EMBEDDER.split('/')[1]}-vision.xml"
    if file.exists():
        return file
    import torch
    from transformers import SiglipVisionModel

    class Tower(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = SiglipVisionModel.from_pretrained(model_folder(EMBEDDER), dtype=torch.float32)

        def forward(self, pixels: torch.Tensor) -> torch.Tensor:
            return torch.nn.functional.normalize(self.model(pixels).pooler_output)

    with torch.no_grad():
        model = openvino.convert_model(Tower().eval(), example_input=torch.rand(PICTURE), input=PICTURE)
    openvino.save_model(model, file)
    return file


def pixels_of(file: Path) -> Any:
    picture = Image.open(file).convert("RGB").resize(PICTURE[2:], Image.Resampling.BILINEAR)
    return (np.asarray(picture, np.float32) / 127.5 - 1).transpose(2, 0, 1)[None]


def main(photos: list[Path], threads: int, out: str) -> None:
    settings = {"INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "THROUGHPUT"}
    queue = openvino.AsyncInferQueue(openvino.Core().compile_model(converted(), "CPU", settings))
    vectors: list[Any] = [None] * len(photos)

    def keep(request: Any, number: int) -> None:
        vectors[number] = request.get_output_tensor().data[0].copy()

    def seconds_for(files: list[Path]) -> float:
        start = time.perf_counter()
        for number, file in enumerate(files):
            queue.start_async(pixels_of(file), number)
        queue.wait_all()
        return time.perf_counter() - start

    queue.set_callback(keep)
    seconds_for(photos[: len(queue)])
    print(seconds_for(photos))
    np.save(out, np.stack(vectors))


if __name__ == "__main__":
    main(sorted(Path(sys.argv[1]).iterdir()), int(sys.argv[2]), sys.argv[3])
