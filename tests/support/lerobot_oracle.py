"""Run by LeRobot's Python: records a dataset with LeRobot's writer, and saves the items that its reader gives.

Usage: lerobot_oracle.py FOLDER CASES_JSON. Writes FOLDER/dataset and FOLDER/items.pickle, a list of items a case.
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from robot_datasets import draw_index, task_of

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


def record(root):
    dataset = LeRobotDataset.create("test/oracle", fps=30, features=FEATURES, root=root)
    rng = np.random.default_rng(0)
    ramp = np.linspace(0, 60, 64 * 96 * 3).reshape(96, 3, 64).transpose(2, 0, 1)
    for start, stop in ((0, 9), (9, 14), (14, 21)):
        for index in range(start, stop):
            frame = {
                "observation.images.top": (0.7 * draw_index(index, 0, (96, 64)) + ramp).astype(np.uint8),
                "observation.images.wrist": rng.integers(0, 256, (64, 96, 3), np.uint8),
                "observation.images.depth": (300 + 100 * index + 20 * ramp[..., :1]).astype(np.uint16),
                "action": rng.normal(size=3).astype(np.float32),
                "precise": rng.normal(size=2),
                "grid": rng.integers(-9, 9, (2, 3), np.int32),
                "next.done": np.array([index == stop - 1]),
                "note": f"né {index}",
                "task": task_of(index),
            }
            dataset.add_frame(frame)
        dataset.save_episode(parallel_encoding=False)
    dataset.finalize()


def main():
    folder = Path(sys.argv[1])
    record(folder / "dataset")
    cases = []
    for options in json.loads(sys.argv[2]):
        dataset = LeRobotDataset("test/oracle", root=folder / "dataset", **options)
        items = (dataset[index] for index in range(len(dataset)))
        cases.append([{key: v if isinstance(v, str) else v.numpy() for key, v in item.items()} for item in items])
    (folder / "items.pickle").write_bytes(pickle.dumps(cases))


if __name__ == "__main__":
    main()
