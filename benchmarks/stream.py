"""The frame stream beside LeRobot's two readers, and behind a slow server. See docs/benchmarks.md."""

import argparse
import functools
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests" / "support"))

from file_servers import RangeServer  # noqa: E402
from harness.report import note, print_machine, print_table  # noqa: E402
from robot_datasets import Camera, Pixels, Spec, write_dataset  # noqa: E402

BUILD = Path(os.environ["OMMAT_BUILD_DIR"])
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ommat"
LEROBOT = Path(os.environ.get("OMMAT_LEROBOT_PYTHON") or CACHE / "lerobot" / "env" / "bin" / "python")
READERS = {"ommat": "ommat.FrameStream", "dataset": "LeRobotDataset", "stream": "StreamingLeRobotDataset"}
VGA = (640, 480)


@functools.cache
def scene(camera: int) -> Pixels:
    """Twice a frame's size, with detail at every scale, as a photograph has."""
    generator, size = np.random.default_rng(camera), (2 * VGA[0], 2 * VGA[1])
    total = np.full((size[1], size[0], 3), 128.0)
    for cell in (160, 80, 40, 20, 10, 4, 2):
        shape = (size[1] // cell, size[0] // cell)
        noise = generator.normal(0, 30, (*shape, 1)) + generator.normal(0, 10, (*shape, 3))
        layer = Image.fromarray(np.clip(128 + noise, 0, 255).astype(np.uint8)).resize(size, Image.Resampling.BICUBIC)
        total += (np.asarray(layer) - 128.0) * (cell / 160) ** 0.55
    return np.asarray(np.clip(total, 0, 255), np.uint8)


def film(index: int, camera: int, size: tuple[int, int]) -> Pixels:
    """The first camera stands still while something moves before it. The second moves, as one on a wrist does."""
    width, height = size
    x, y = (int((1 + np.sin(index / period)) * side / 2) for period, side in ((70, width), (45, height)))
    if camera > 0:
        return np.ascontiguousarray(scene(camera)[y : y + height, x : x + width])
    picture = scene(0)[:height, :width].copy()
    picture[y // 2 : y // 2 + height // 2, x // 2 : x // 2 + width // 2] = scene(2)[: height // 2, : width // 2]
    return picture


def filmed(episodes: int, length: int, camera: Camera) -> Spec:
    cameras = [replace(camera, key=f"observation.images.{name}") for name in ("top", "wrist")]
    return Spec([length] * episodes, cameras=cameras, draw=film, repeat=True)


AV1 = Camera(size=VGA, codec="av1", gop=2)  # LeRobot's own settings
H264 = Camera(size=VGA, codec="h264", gop=250, b_frames=3)


def dataset(spec: Spec) -> Path:
    """Written once. Every episode has the same packets, which no reader knows."""
    recipe = repr((replace(spec, draw=film), "1")).replace(repr(film), spec.draw.__name__)
    folder = CACHE / "datasets" / hashlib.sha256(recipe.encode()).hexdigest()[:16]
    if not folder.is_dir():
        note(f"writing {len(spec.lengths)} episodes of {spec.cameras[0].codec} into {folder}")
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        write_dataset(partial, spec).rename(folder)
    return folder


def content_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for part in ("data", "videos") for file in (folder / part).rglob("*.*"))


@dataclass
class Reading:
    rate: float  # samples for each CPU-second
    first: float
    memory: float
    files: int


def read(reader: str, folder: Path, samples: int) -> Reading:
    note(f"{READERS[reader]} reads {samples} samples")
    with tempfile.TemporaryDirectory() as home:
        offline = {name: "1" for name in ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "HF_HUB_DISABLE_TELEMETRY")}
        own = {"PYTHONPATH": str(BUILD / "python")}
        # More threads would only spin, and count against LeRobot.
        theirs = offline | {"PYTHONPATH": "", "OMP_NUM_THREADS": "1", "HF_HOME": home, "HF_LEROBOT_HOME": home}
        python, env = (sys.executable, own) if reader == "ommat" else (str(LEROBOT), theirs)
        command = [python, "-P", str(ROOT / "benchmarks/harness/frame_readers.py"), reader, str(folder), str(samples)]
        done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{READERS[reader]} failed:\n{done.stderr[-3000:]}")
    return Reading(**json.loads(done.stdout.splitlines()[-1]))


def at_least(name: str, value: float, target: float, unit: str) -> list[str]:
    return [name, f"{value:.2f}{unit}", f"at least {target:g}{unit}", "yes" if value >= target else "NO"]


def at_most(name: str, value: float, target: float, unit: str) -> list[str]:
    return [name, f"{value:.2f}{unit}", f"at most {target:g}{unit}", "yes" if value <= target else "NO"]


def compare(title: str, folder: Path, ours: int, theirs: int) -> tuple[Reading, float]:
    """Our reading, and its rate over that of LeRobot's better reader."""
    readings = {reader: read(reader, folder, ours if reader == "ommat" else theirs) for reader in READERS}
    print_table(
        [title, "Samples a CPU-second", "First sample, s", "Peak MiB"],
        *([READERS[key], f"{it.rate:.1f}", f"{it.first:.2f}", f"{it.memory:.0f}"] for key, it in readings.items()),
    )
    return readings["ommat"], readings["ommat"].rate / max(readings["dataset"].rate, readings["stream"].rate)


def av1(episodes: int) -> list[list[str]]:
    ours, ratio = compare("AV1, a keyframe every 2", dataset(filmed(episodes, 250, AV1)), episodes * 250, 500)
    return [
        at_least("AV1: rate over LeRobot's best", ratio, 1.6, "x"),
        at_most("AV1: first sample", ours.first, 2, " s"),
        at_most("AV1: peak memory", ours.memory, 1024, " MiB"),
    ]


def h264(episodes: int) -> list[list[str]]:
    # The start of an epoch, where the pool is fullest and a pass over a GOP yields least.
    _, ratio = compare("H.264, a keyframe every 250", dataset(filmed(episodes, 250, H264)), 2000, 60)
    return [at_least("H.264: rate over LeRobot's best", ratio, 5, "x")]


def stream(source: str, *flags: object) -> Any:
    command = [str(BUILD / "ommat"), "stream", source, "--json", *map(str, flags)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def network(episodes: int) -> list[list[str]]:
    spec, demand = filmed(96, 25, AV1), 100  # samples a second, which two cores can decode
    folder = dataset(spec)
    needed = content_bytes(folder)
    total = 2 * demand * needed / sum(spec.lengths)
    note(f"an epoch from a server capped at {total / 1e6:.1f} MB/s, and a tenth of that for each connection")
    with RangeServer(folder, total / 10, total) as server:
        run = stream(server.url, "--rate", demand)
    with RangeServer(dataset(filmed(episodes, 250, AV1)), total / 10, total) as slow:
        whole, split = (stream(slow.url, "--episodes", 1, "--limit", 1, "--range-subranges", n) for n in (1, 4))
    note(f"{run['items']} samples in {run['seconds']:.1f} s, of which the first fill took {run['fill_wait']:.1f} s")
    note(f"an episode came in {whole['fill_wait']:.2f} s whole, and in {split['fill_wait']:.2f} s in 4 sub-ranges")
    return [
        # A reader that fell behind its rate would ask less of the server than it claims.
        at_most("Server: wait for decoding", 100 * run["decode_wait"] / (run["seconds"] - run["fill_wait"]), 5, "%"),
        at_most("Server: refill_wait", 100 * run["refill_wait"] / (run["seconds"] - run["fill_wait"]), 1, "%"),
        at_most("Server: bytes fetched over needed", server.bytes_sent / needed, 1.1, "x"),
        at_least("Server: latency cut by 4 sub-ranges", whole["fill_wait"] / split["fill_wait"], 3, "x"),
    ]


def scale(_: int) -> list[list[str]]:
    specs = [Spec([60] * episodes, "v2.1", repeat=True) for episodes in (150, 1500)]
    few, many = (read("ommat", dataset(spec), sum(spec.lengths)) for spec in specs)
    return [
        at_most("Ten times the episodes: memory", many.memory / few.memory, 1.2, "x"),
        at_most("Ten times the episodes: more open files", many.files - few.files, 4, ""),
    ]


def pool(_: int) -> list[list[str]]:
    rate = float(subprocess.run([BUILD / "pool_rate"], check=True, capture_output=True).stdout)
    return [at_least("The pool alone: frames a second", rate / 1e6, 5, " million")]


def main() -> None:
    parts = {part.__name__: part for part in (av1, h264, network, scale, pool)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts), help="run these parts alone")
    parser.add_argument("--episodes", type=int, default=40, help="of 250 frames each (default: 40)")
    arguments = parser.parse_args()
    if {"av1", "h264"} & set(arguments.only) and not LEROBOT.is_file():
        sys.exit(f"{LEROBOT}: no such file; set OMMAT_LEROBOT_PYTHON to the Python of benchmarks/lerobot.yml")
    print_machine()
    rows = [row for name in arguments.only for row in parts[name](arguments.episodes)]
    print_table(["Figure", "Measured", "Target", "Met"], *rows)


if __name__ == "__main__":
    main()
