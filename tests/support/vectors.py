"""Folders of embeddings that no model made, and pictures with enough detail to tell apart."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float32)


def write_vectors(folder, vectors):
    """The ids are the rows' numbers."""
    folder.mkdir(exist_ok=True)
    lists = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    table = pa.table({"id": [str(row) for row in range(len(vectors))], "embedding": lists})
    pq.write_table(table, folder / "embeddings.parquet")
    return folder


def read_vectors(folder):
    table = pq.read_table(folder / "embeddings.parquet")
    return table["id"].to_pylist(), np.array(table["embedding"].to_pylist())


def clouds(seed, size=(320, 240)):
    random = np.random.default_rng(seed)
    coarse, fine = (
        Image.fromarray(random.integers(0, 256, (side, side, 3), np.uint8)).resize(size, Image.Resampling.BICUBIC)
        for side in (5, 24)
    )
    return Image.blend(coarse, fine, 0.3)
