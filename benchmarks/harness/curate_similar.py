"""The rows of `curate` for search and duplicates, on generated vectors."""

import argparse
import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from harness.report import note
from harness.setting import BUILD, EMBEDDER, ROOT, model_folder

DIMENSION = 768
TOPICS = 300
BATCH = 10_000
PLANTED_IN_BATCH = 100
type Vectors = NDArray[np.float32]


def unit(vectors: Vectors) -> Vectors:
    scaled: Vectors = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return scaled


def write_vectors(folder: Path, count: int) -> set[frozenset[str]]:
    """Returns the planted pairs, whose cosine is 0.98. As with photos, all vectors share a direction, and those of
    one topic have a cosine of 0.75."""
    random = np.random.default_rng(0)

    def directions(number: int) -> Vectors:
        return unit(random.standard_normal((number, DIMENSION), np.float32))

    topics = np.float32(0.7) * directions(1) + np.float32(0.51) * directions(TOPICS)
    schema = pa.schema({"id": pa.string(), "embedding": pa.list_(pa.float32(), DIMENSION)})
    planted: set[frozenset[str]] = set()
    with pq.ParquetWriter(folder / "embeddings.parquet", schema, compression="none", use_dictionary=False) as writer:
        for first in range(0, count, BATCH):
            vectors = unit(topics[random.integers(TOPICS, size=BATCH)] + np.float32(0.5) * directions(BATCH))
            vectors[-PLANTED_IN_BATCH:] = unit(
                vectors[:PLANTED_IN_BATCH] + np.float32(0.2) * directions(PLANTED_IN_BATCH)
            )
            ids = [f"photos/{row:07}.jpg" for row in range(first, first + BATCH)]
            planted |= set(map(frozenset, zip(ids[:PLANTED_IN_BATCH], ids[-PLANTED_IN_BATCH:], strict=True)))
            writer.write_table(
                pa.table([ids, pa.FixedSizeListArray.from_arrays(vectors.ravel(), DIMENSION)], schema=schema)
            )
    return planted


def measured(*arguments: str | Path | int) -> tuple[Any, float, float]:
    """What a command prints with --json, and the whole process's seconds and peak MiB."""
    command = [BUILD / "measure_process", BUILD / "ommat", *arguments, "--json"]
    result, cost = subprocess.check_output(list(map(str, command))).splitlines()
    seconds, mebibytes = map(float, cost.split())
    return json.loads(result), seconds, mebibytes


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--vectors", type=int, default=1_000_000, help=f"for similar; a multiple of {BATCH:,}")


def rows(options: argparse.Namespace, scratch: Path) -> list[list[str]]:
    note(f"writing {options.vectors:,} vectors")
    planted = write_vectors(scratch, options.vectors)
    model = ["--embedder", model_folder(EMBEDDER), "--threads", options.threads]
    first, *later = (measured("search", scratch, "a red dress", *model)[1:] for _ in range(4))
    picture: list[str | Path] = ["--image", ROOT / "docs" / "example.png"]
    by_picture = sorted(measured("search", scratch, *picture, *model)[1:] for _ in range(3))
    groups, *duplicates = measured("duplicates", scratch, "--vectors-only", "--threads", options.threads)
    found = len(planted & set(map(frozenset, groups)))

    def cost(seconds: float, mebibytes: float) -> str:
        return f"{seconds:.1f} s, {mebibytes:,.0f} MiB"

    return [
        [f"The first search of {options.vectors:,} vectors, which makes the index", cost(*first), ""],
        ["Later searches by a picture", cost(*by_picture[1]), "1 s, 2 GiB"],
        ["Later searches by a phrase", cost(*sorted(later)[1]), "1 s, 2 GiB"],
        ["Duplicates among them", cost(*duplicates), "600 s, 2 GiB"],
        ["Planted pairs found; other groups", f"{found / len(planted):.1%}; {len(groups) - found}", "95%"],
    ]
