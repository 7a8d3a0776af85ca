"""What ommat and the oracle both embed. scripts/make_embedding_references.py records the oracle's vectors."""

import json

import numpy as np
from reference_cases import ROOT

SIGLIP2 = "google/siglip2-base-patch16-224"

# By model: pictures as reference_cases.picture_file names them, and texts.
CASES = {
    "siglip": (("example", "100x61", "20x90", "44x44"), ("the sky is blue", "This is a CAT, École.", "x")),
    SIGLIP2: (("example", "640x480"), ("A Photo of a red house.", "größe 42 の靴")),
}


def recorded(model, kind):
    """transformers' "pictures", "texts" or "logits" for a case."""
    rows = json.loads((ROOT / "tests" / "models" / "embedding_references.json").read_text())[model][kind]
    return np.array([row.split() for row in rows], np.float32)


def vectors_in(table):
    """Of embeddings.parquet, with NaN for a failed item."""
    return np.array(table["embedding"].to_pylist(), np.float32)
