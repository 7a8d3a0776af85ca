"""ommat embed beside OpenVINO with Pillow, and the share of decoding on a phone's photos."""

import argparse
import contextlib
import io
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from harness.report import kernels_in_use, medians, note
from harness.setting import BUILD, EMBEDDER, ROOT, model_folder, new_photo

PHONE_SIZE = (4032, 3024)
MODEL_SIZE = (224, 224)

type Vectors = NDArray[np.float32]


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--photos", type=int, default=128, help="for embed; half as many are of 12 megapixels")
    parser.add_argument("--rounds", type=int, default=3, help="for embed")


def ours(photos: Path, threads: int) -> tuple[float, Vectors]:
    """From the start of the process to its exit: the model's loading, the journal and the table."""
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        command: list[str | Path] = [BUILD / "ommat", "embed", photos, "--out", out, "--threads", str(threads)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds = time.perf_counter() - start
        with contextlib.closing(sqlite3.connect(Path(out) / "embeddings" / "journal.sqlite")) as journal:
            results = journal.execute("SELECT CAST(result AS BLOB) FROM results ORDER BY item").fetchall()
    return seconds, np.stack([np.frombuffer(vector, np.float32) for (vector,) in results])


def openvinos(photos: Path, threads: int) -> tuple[float, Vectors]:
    with tempfile.NamedTemporaryFile(suffix=".npy") as out:
        command = [sys.executable, "-m", "harness.openvino_embedder", str(photos), str(threads), out.name]
        return float(subprocess.check_output(command, cwd=ROOT / "benchmarks")), np.load(out.name)


def phone_photo() -> bytes:
    """Its grain makes it as large as a phone's file, about 4 MB, and a decoder's time follows that size."""
    scene = np.asarray(Image.open(ROOT / "docs" / "example.png").convert("RGB").resize(PHONE_SIZE))
    grain = 6 * np.random.default_rng(0).standard_normal((*scene.shape[:2], 1), np.float32)
    Image.fromarray(np.clip(scene + grain, 0, 255).astype(np.uint8)).save(file := io.BytesIO(), "JPEG", quality=92)
    return file.getvalue()


def write_files(folder: Path, files: list[bytes], suffix: str = "jpg") -> Path:
    folder.mkdir()
    for number, file in enumerate(files):
        (folder / f"{number:06}.{suffix}").write_bytes(file)
    return folder


def least_cosine(one: Vectors, other: Vectors) -> float:
    return float((one * other).sum(1).min())


def against_openvino(options: argparse.Namespace, scratch: Path) -> list[list[str]]:
    photos = write_files(scratch / "photos", [new_photo(number) for number in range(options.photos)])
    rounds = []
    for _ in range(options.rounds):
        (own, vectors), (peer, wanted) = ours(photos, options.threads), openvinos(photos, options.threads)
        rounds.append({"own": own / options.photos, "peer": peer / options.photos})
        note(f"ommat {own:.1f} s, OpenVINO {peer:.1f} s, least cosine {least_cosine(vectors, wanted):.4f}")
    own, peer = medians(rounds).values()
    figure = f"{peer / own:.2f}x: {own:.3f} s a photo against {peer:.3f}"
    what = f"embed, {options.photos} JPEG files of 400x534, against OpenVINO with Pillow"
    return [[what, figure, "3x" if kernels_in_use() == "amx" else "1.4x"]]


def share_of_decoding(options: argparse.Namespace, scratch: Path) -> list[list[str]]:
    """It is the time that the job saves when it is given the same photos as plain pixels at the model's size."""
    count, photo = max(options.photos // 2, 1), phone_photo()
    Image.open(io.BytesIO(photo)).resize(MODEL_SIZE, Image.Resampling.BILINEAR).save(plain := io.BytesIO(), "BMP")
    large = write_files(scratch / "large", [photo] * count)
    ready = write_files(scratch / "ready", [plain.getvalue()] * count, "bmp")
    rounds = []
    for _ in range(options.rounds):
        (whole, vectors), (rest, wanted) = ours(large, options.threads), ours(ready, options.threads)
        rounds.append({"whole": whole / count, "rest": rest / count})
        note(f"{whole:.1f} s, without decoding {rest:.1f} s, cosine {least_cosine(vectors, wanted):.4f}")
    whole, rest = medians(rounds).values()
    what = f"embed, {count} JPEG files of 12 megapixels and {len(photo) / 1e6:.1f} MB: decoding and resizing"
    return [[what, f"{1 - rest / whole:.0%} of {whole:.3f} s a photo", "Under 50%"]]


def rows(options: argparse.Namespace, scratch: Path) -> list[list[str]]:
    model_folder(EMBEDDER)
    return against_openvino(options, scratch) + share_of_decoding(options, scratch)
