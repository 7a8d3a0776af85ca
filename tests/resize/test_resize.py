import random
import subprocess

import numpy as np
import pytest
from PIL import Image

EDGES = [(1, 1, 9, 7), (9, 7, 1, 1), (5, 5, 5, 5), (3, 301, 40, 100), (3, 300, 40, 100), (700, 2, 31, 64)]
EDGES += [(4000, 33, 2048, 17), (65_535, 2, 1, 3), (64, 48, 128, 16)]  # a photo's width, the longest run, whole vectors


@pytest.mark.parametrize("filter", [Image.Resampling.LANCZOS, Image.Resampling.BILINEAR, Image.Resampling.BICUBIC])
def test_equals_pillow_to_the_byte_on_each_instruction_set(build, filter):
    sides = random.Random(int(filter))
    for sizes in EDGES + [tuple(sides.randint(1, 150) for _ in range(4)) for _ in range(30)]:
        # Mostly black and white, so that the filters overshoot and must be clipped.
        pixels = np.random.default_rng(sizes).normal(128, 150, (sizes[1], sizes[0], 3)).clip(0, 255).astype(np.uint8)
        wanted = Image.fromarray(pixels).resize(sizes[2:], filter).tobytes()
        command = [build / "resize_tool", *map(str, sizes), str(int(filter))]
        out = subprocess.run(command, input=pixels.tobytes(), check=True, capture_output=True).stdout
        assert out == wanted * max(1, len(out) // len(wanted)), sizes
