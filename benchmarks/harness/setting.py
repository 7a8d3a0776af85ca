"""Where things are, and the inputs that every contender gets."""

import io
import os
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["OMMAT_BUILD_DIR"])
PEERS = Path(os.environ["OMMAT_PEERS"])
MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
EMBEDDER = "google/siglip2-base-patch16-224"


def model_folder(name: str = MODEL) -> Path:
    patterns = ["*.json", "*.safetensors", "*.jinja", "merges.txt"]
    return Path(snapshot_download(name, allow_patterns=patterns, ignore_patterns=["onnx/*"]))


def new_photo(seed: int) -> bytes:
    """A 400x534 JPEG, which makes 13 tiles. Its grain differs by seed, so no cache has seen any tile of it."""
    scene = Image.open(ROOT / "docs" / "example.png").convert("RGB").resize((400, 534))
    grain = np.random.default_rng(seed).normal(0, 4, (534, 400, 3))
    file = io.BytesIO()
    Image.fromarray(np.clip(np.asarray(scene) + grain, 0, 255).astype(np.uint8)).save(file, "JPEG", quality=90)
    return file.getvalue()


def peak_memory(pid: int) -> float:
    """The most that a living process has held resident, in MiB."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024
