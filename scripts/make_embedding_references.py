"""Records transformers' embeddings, in float32 with its Pillow image processor: ./run references embeddings"""

import importlib
import json
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from make_references import ROOT, SAMPLES, cases, on_white, tiny_models

embedding_cases = importlib.import_module("embedding_cases")


def spelled(vectors: torch.Tensor) -> list[str]:
    return [" ".join(f"{value:.6f}" for value in vector) for vector in vectors.tolist()]


def record(name: str, scratch: Path) -> dict[str, Any]:
    pictures, texts = embedding_cases.CASES[name]
    source = tiny_models.write_model(scratch / name, name) if name in tiny_models.CONFIGS else name
    model = transformers.AutoModel.from_pretrained(source, dtype=torch.float32)
    processor = transformers.AutoImageProcessor.from_pretrained(source, backend="pil")
    pixels = processor([on_white(cases.picture_file(one, scratch, SAMPLES)) for one in pictures], return_tensors="pt")
    # The models were trained on lower case, padded to 64 tokens and not masked.
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    tokens = tokenizer([text.lower() for text in texts], padding="max_length", max_length=64, return_tensors="pt")
    with torch.no_grad():
        out = model(input_ids=tokens["input_ids"], pixel_values=pixels["pixel_values"])
    return {
        "oracle": f"transformers {transformers.__version__}, torch {torch.__version__}",
        "pictures": spelled(out.image_embeds),
        "texts": spelled(out.text_embeds),
        "logits": spelled(out.logits_per_image),
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        recorded = {name: record(name, Path(scratch)) for name in embedding_cases.CASES}
    (ROOT / "tests" / "models" / "embedding_references.json").write_text(json.dumps(recorded, indent=1) + "\n")
