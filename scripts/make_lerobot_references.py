"""Records a dataset with LeRobot's writer, and the items that its reader gives: ./run references lerobot"""

import importlib
import io
import lzma
import os
import shutil
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "support"))
cases = importlib.import_module("lerobot_cases")
robot_datasets = importlib.import_module("robot_datasets")

CREDIT = """`dataset/` was written by the writer of [LeRobot](https://github.com/huggingface/lerobot) {} (Hugging Face,
Apache-2.0), from made-up frames. `items.npz.xz` holds what its `LeRobotDataset` read there, with TorchCodec {}: one
array `CASE/KEY` for each key and each case of `tests/support/lerobot_cases.py`, stacked over the items.

`./run references lerobot` makes this folder again.
"""
NAMES = ["height", "width", "channels"]
FEATURES = {
    "observation.images.top": {"dtype": "video", "shape": (64, 96, 3), "names": NAMES},
    "observation.images.wrist": {"dtype": "image", "shape": (64, 96, 3), "names": NAMES},
    "observation.images.depth": {
        "dtype": "video",
        "shape": (64, 96, 1),
        "names": NAMES,
        "info": {"is_depth_map": True},
    },
    "action": {"dtype": "float32", "shape": (3,), "names": None},
    "precise": {"dtype": "float64", "shape": (2,), "names": None},
    "grid": {"dtype": "int32", "shape": (2, 3), "names": None},
    "next.done": {"dtype": "bool", "shape": (1,), "names": None},
    "note": {"dtype": "string", "shape": (1,), "names": None},
}


def record(dataset_type: Any, root: Path) -> None:
    dataset = dataset_type.create("test/oracle", fps=30, features=FEATURES, root=root)
    rng = np.random.default_rng(0)
    ramp = np.linspace(0, 60, 64 * 96 * 3).reshape(96, 3, 64).transpose(2, 0, 1)
    for start, stop in ((0, 9), (9, 14), (14, 21)):
        for index in range(start, stop):
            top = 0.7 * robot_datasets.draw_index(index, 0, (96, 64)) + ramp
            frame = {
                "observation.images.top": top.astype(np.uint8),
                # Noise that repeats compresses well, and a prime period still shows any shift of rows or channels.
                "observation.images.wrist": np.resize(rng.integers(0, 256, 251, np.uint8), (64, 96, 3)),
                "observation.images.depth": (300 + 100 * index + 20 * ramp[..., :1]).astype(np.uint16),
                "action": rng.normal(size=3).astype(np.float32),
                "precise": rng.normal(size=2),
                "grid": rng.integers(-9, 9, (2, 3), np.int32),
                "next.done": np.array([index == stop - 1]),
                "note": f"né {index}",
                "task": robot_datasets.task_of(index),
            }
            dataset.add_frame(frame)
        dataset.save_episode(parallel_encoding=False)
    dataset.finalize()


def read(dataset_type: Any, root: Path) -> dict[str, Any]:
    arrays = {}
    for case, options in cases.CASES.items():
        dataset = dataset_type("test/oracle", root=root, **options)
        items = [dataset[index] for index in range(len(dataset))]
        assert all(item.keys() == items[0].keys() for item in items)
        for key in items[0]:
            arrays[f"{case}/{key}"] = np.stack([np.asarray(item[key]) for item in items])
    return arrays


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        # LeRobot reads these as it is imported.
        os.environ.update(HF_HOME=scratch, HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
        from lerobot.datasets.lerobot_dataset import LeRobotDataset

        folder = Path(scratch) / "recording"
        record(LeRobotDataset, folder / "dataset")
        items = io.BytesIO()
        np.savez(items, **read(LeRobotDataset, folder / "dataset"))
        # The cases repeat each other's pictures, which only a dictionary that spans them all can find.
        (folder / "items.npz.xz").write_bytes(lzma.compress(items.getvalue(), preset=9 | lzma.PRESET_EXTREME))
        (folder / "README.md").write_text(CREDIT.format(version("lerobot"), version("torchcodec")))
        shutil.rmtree(cases.RECORDING, ignore_errors=True)
        shutil.copytree(folder, cases.RECORDING)


if __name__ == "__main__":
    main()
