"""Runs the jobs in its argument on a loopback cluster of two one-CPU nodes, and prints what each took."""

import contextlib
import json
import os
import sys
import tempfile
import time
import warnings
from typing import Any

import ray_cluster

os.environ.update(ray_cluster.VARIABLES)  # Ray reads them when it is imported

import ommat.ray  # noqa: E402
from ommat._ray_fleet import Fleet  # noqa: E402


class Clocks:
    """Notes the times at which a job's first task is handed out, and its last is back."""

    def __init__(self) -> None:
        self.first: tuple[float, float] | None = None
        self.last = self.now()
        collect = Fleet._collect

        def noted(fleet: Fleet, job: Any, call: Any) -> None:
            self.first = self.first or self.now()
            collect(fleet, job, call)
            self.last = self.now()

        Fleet._collect = noted  # type: ignore[method-assign, assignment]

    @staticmethod
    def now() -> tuple[float, float]:
        return time.monotonic(), time.process_time()

    def measure(self, job: dict[str, Any]) -> dict[str, float]:
        self.first, start = None, self.now()
        with tempfile.TemporaryDirectory() as out:
            if ommat.ray.label(**job, out=out).failed:
                sys.exit("some items failed")
        first, end = self.first or start, self.now()
        return {
            "seconds": end[0] - start[0],
            "working": end[0] - first[0],
            "cpu_before": first[1] - start[1],
            "cpu_feeding": self.last[1] - first[1],
            "cpu_after": end[1] - self.last[1],
        }


def main() -> None:
    warnings.simplefilter("ignore")
    with contextlib.closing(ray_cluster.Cluster({})) as cluster:
        cluster.add_node()
        cluster.add_node()
        ommat.ray._connect(cluster.address)
        clocks = Clocks()
        print(json.dumps([clocks.measure(job) for job in json.loads(sys.argv[1])]))


if __name__ == "__main__":
    main()
