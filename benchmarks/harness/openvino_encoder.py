"""Times the vision encoder and its connector in OpenVINO at its defaults, in a process of its own."""

import json
import sys
import time
from pathlib import Path

import numpy as np

from harness.setting import MODEL, PEERS, model_folder

# OpenVINO reports its use unless this import fails.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino as openvino  # noqa: E402

TILE = (1, 3, 512, 512)


def converted() -> Path:
    file = PEERS / f"{MODEL.split('/')[1]}-encoder.xml"
    if file.exists():
        return file
    import torch
    from transformers import AutoModelForImageTextToText

    model = AutoModelForImageTextToText.from_pretrained(model_folder(), dtype=torch.float32).model

    class Encoder(torch.nn.Module):
        """A whole tile needs no mask, and uses every position in order."""

        def __init__(self) -> None:
            super().__init__()
            self.vision, self.connector = model.vision_model, model.connector

        def forward(self, pixels: torch.Tensor) -> torch.Tensor:
            embeddings = self.vision.embeddings
            x = embeddings.patch_embedding(pixels).flatten(2).transpose(1, 2) + embeddings.position_embedding.weight
            for layer in self.vision.encoder.layers:
                x = layer(x, None)
            tokens: torch.Tensor = self.connector(self.vision.post_layernorm(x))
            return tokens

    pixels = torch.rand(TILE)
    with torch.no_grad():
        torch.testing.assert_close(
            Encoder()(pixels), model.connector(model.vision_model(pixels).last_hidden_state), atol=1e-2, rtol=1e-3
        )
        openvino.save_model(openvino.convert_model(Encoder().eval(), example_input=pixels, input=TILE), file)
    return file


def main(tiles: int, threads: int) -> None:
    encoder = openvino.Core().compile_model(converted(), "CPU", {"INFERENCE_NUM_THREADS": threads})
    pixels = np.random.default_rng(0).uniform(-1, 1, (1 + tiles, *TILE)).astype(np.float32)
    encoder(pixels[0])
    start = time.perf_counter()
    for tile in pixels[1:]:
        encoder(tile)
    seconds = time.perf_counter() - start
    print(json.dumps({"seconds": seconds, "type": encoder.get_property("INFERENCE_PRECISION_HINT").to_string()}))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
