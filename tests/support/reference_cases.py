"""The questions that ommat and the oracle both answer. scripts/make_references.py records the oracle's answers."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
SMOLVLM2 = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
DOCLING = "ibm-granite/granite-docling-258M"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass(frozen=True)
class Case:
    model: str  # a Hub name, or one of tiny_models.CONFIGS
    prompt: str = "What is in this picture?"
    pictures: tuple[str, ...] = ()  # "example", "WIDTHxHEIGHT" for a pattern, or a path under the samples
    detail: str = "auto"
    system: str | None = None
    tokens: int = 16  # with 0, only the prompt and the pixels are compared


CASES = {
    "smolvlm-example": Case(SMOLVLM, pictures=("example",), tokens=24),
    "smolvlm-split": Case(SMOLVLM, "Name the colours.", ("900x300",)),
    "smolvlm-two-pictures": Case(SMOLVLM, "How do they differ?", ("example", "64x64"), "low", "Be brief."),
    "smolvlm-text": Case(SMOLVLM, "Count from 1 to 10, in français 🙂"),
    "smolvlm-cat": Case(SMOLVLM, pictures=("vlm-photos/chelsea.png",)),
    "smolvlm-page": Case(SMOLVLM, "Read the heading.", ("vlm-photos/page.png",)),
    "smolvlm2-example": Case(SMOLVLM2, pictures=("example",), tokens=24),
    "docling": Case(DOCLING, "Convert this page to docling.", ("vlm-photos/page.png",), "low", tokens=24),
    "docling-auto": Case(DOCLING, "Convert this page to docling.", ("400x534",), tokens=0),
    "smollm": Case(SMOLLM, "Why is the sky blue?", tokens=32),
    "tiny-vision": Case("vision", pictures=("100x61", "20x90"), detail="high", system="the system"),
    "tiny-vision-low": Case("vision", pictures=("50x50",), detail="low"),
    "tiny-llama3": Case("llama3", " the sky is blue " * 20, system="the system"),
    "tiny-linear-rope": Case("linear-rope", "the sea is grey " * 5),
}
CASES |= {
    f"pixels-{size}-{detail}": Case(SMOLVLM, pictures=(size,), detail=detail, tokens=0)
    for detail, sizes in {
        "high": ["400x534", "1920x1080", "64x64", "1x1", "3000x7", "13x2500", "2049x513"],
        "auto": ["767x500", "768x500", "1279x1279", "1000x1280", "2600x1700"],
        "low": ["640x480", "5x1400"],
    }.items()
    for size in sizes
}
CASES |= {
    f"pixels-{name}": Case(SMOLVLM, pictures=(f"vlm-photos/{name}.png",), detail="high", tokens=0)
    for name in ["coffee", "coins", "horse"]
}


def needs_samples(case):
    return any("/" in picture for picture in case.pictures)


def picture_file(name, scratch, samples):
    if name == "example":
        return ROOT / "docs" / "example.png"
    if "/" in name:
        return samples / name
    width, height = map(int, name.split("x"))
    y, x = np.mgrid[:height, :width]
    channels = [x * 255 // width, (x // 37 + y // 23) % 2 * 255, (x * x + 3 * y * y) // 50 % 256]
    file = scratch / f"{name}.png"
    Image.fromarray(np.stack(channels, -1).astype(np.uint8)).save(file, compress_level=1)
    return file


def digest(pixels):
    """The hash of a tile's bytes, row by row in RGB."""
    return hashlib.sha256(np.ascontiguousarray(pixels, np.uint8)).hexdigest()[:16]
