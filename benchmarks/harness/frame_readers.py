"""Reads shuffled samples with one reader, in a process of its own, and prints what that cost as JSON.

LeRobot's Python runs it too, so it imports nothing of the harness.
"""

import itertools
import json
import os
import random
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

type Opener = Callable[[str], Iterator[dict[str, Any]]]


def ommat_stream() -> Opener:
    import ommat

    return lambda folder: iter(ommat.FrameStream(folder))


def lerobot_dataset() -> Opener:
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    def samples(folder: str) -> Iterator[dict[str, Any]]:
        dataset = LeRobotDataset("local/benchmark", root=folder, return_uint8=True)
        return (dataset[index] for index in random.Random(0).sample(range(len(dataset)), len(dataset)))

    return samples


def lerobot_stream() -> Opener:
    from lerobot.datasets.streaming_dataset import StreamingLeRobotDataset

    return lambda folder: iter(StreamingLeRobotDataset("local/benchmark", root=folder, return_uint8=True))


def main(reader: str, folder: str, most: str) -> None:
    opener = {"ommat": ommat_stream, "dataset": lerobot_dataset, "stream": lerobot_stream}[reader]()
    started, cpu = time.monotonic(), time.process_time()
    samples = opener(folder)
    next(samples)
    first = time.monotonic() - started
    # LeRobot's rate leaves out its start, when it opens decoders. Ours counts, as it decodes for later samples.
    if reader != "ommat":
        for _ in range(int(most) // 4):
            next(samples)
        cpu = time.process_time()

    count = files = 0
    for count, _ in enumerate(itertools.islice(samples, int(most)), 1):
        if count % 50 == 1:
            files = max(files, len(os.listdir("/proc/self/fd")))
    rate = count / (time.process_time() - cpu)
    memory = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    print(json.dumps({"rate": rate, "first": first, "memory": memory, "files": files}))


if __name__ == "__main__":
    main(*sys.argv[1:])
