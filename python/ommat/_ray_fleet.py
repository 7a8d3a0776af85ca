"""Keeps a cluster's workers supplied with a job's tasks, and replaces those that die."""

import contextlib
import hashlib
import logging
import time
from collections.abc import Iterator
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from ommat import _core
from ommat.errors import BadInputError, Error, FailedError
from ommat.labelling import JobSpec

_log = logging.getLogger("ommat")
_NOTE_WAIT_AFTER_SECONDS = 60


class JobWorker:
    """Loads the model once, and reads its own items."""

    def start(self, spec: JobSpec, uses_flags: bool) -> None:
        if uses_flags:
            _core.use_flags()
        self._job = spec.open()
        self._job.start_worker()

    def run(self, name: str, task: bytes) -> bytes:
        return self._job.run_task(name, task)


class Fleet:
    def __init__(self, spec: JobSpec, workers: int, actor_options: dict[str, Any]) -> None:
        self._spec = spec
        self._size = workers
        self._actor_class: Any = ray.remote(JobWorker).options(**actor_options)
        self._idle: list[Any] = []
        self._calls: dict[Any, tuple[Any, str | None]] = {}  # each with its worker, and its task unless it is starting
        self._deaths = 0  # since an item was last finished

    def work_through(self, job: _core.Job) -> None:
        for _ in range(min(self._size, job.pending())):
            self._add_worker()
        noted_at = time.monotonic()
        while job.pending() > 0:
            while self._idle and (task := job.next_task(self._size)):
                worker = self._idle.pop()
                self._calls[worker.run.remote(*task)] = worker, task[0]
            done, _ = ray.wait(list(self._calls), timeout=1)
            if done or any(name for _, name in self._calls.values()):
                noted_at = time.monotonic()
            elif time.monotonic() - noted_at > _NOTE_WAIT_AFTER_SECONDS:
                noted_at = time.monotonic()
                _log.warning("no worker is ready: they are loading the model, or wait for free CPUs (see ray status)")
            for call in done:
                self._collect(job, call)

    def close(self) -> None:
        for worker in self._idle + [worker for worker, _ in self._calls.values()]:
            ray.kill(worker)

    def _add_worker(self) -> None:
        worker = self._actor_class.remote()
        # A worker's errors must name options as the driver's do.
        uses_flags = _core.option_name("--out") == "--out"
        self._calls[worker.start.remote(self._spec, uses_flags)] = worker, None

    def _collect(self, job: _core.Job, call: Any) -> None:
        worker, name = self._calls[call]
        result, death = None, None
        try:
            result = ray.get(call)
        except RayTaskError as error:
            cause = error.cause
            raise (cause if isinstance(cause, Error) else FailedError(f"a worker failed: {error}")) from None
        except RayError as error:
            death = error
        del self._calls[call]
        if death is None:
            self._idle.append(worker)
        else:
            ray.kill(worker)
        if name is not None:
            before = job.pending()
            job.settle_task(name, result)
            self._deaths = 0 if job.pending() < before else self._deaths
        if death is not None:
            self._deaths += 1
            if self._deaths > 2 * self._size + 2:
                raise FailedError(f"workers keep dying; see that each node has ommat, and memory for it. Last: {death}")
            _log.warning("a worker died; another takes over its items")
            self._add_worker()


class Claim:
    """Holds a name for as long as its driver lives."""


@contextlib.contextmanager
def claim(out: str) -> Iterator[None]:
    """S3 has no locks, so a name in the cluster stands in for one."""
    name = hashlib.sha256(out.rstrip("/").encode()).hexdigest()
    options = {"name": name, "namespace": "ommat", "num_cpus": 0}
    # The claim of a driver that was just killed takes a moment to go.
    deadline = time.monotonic() + 10
    while True:
        try:
            holder: Any = ray.remote(Claim).options(**options).remote()
            break
        except ValueError:
            if time.monotonic() > deadline:
                advice = f"wait for that, or give another {_core.option_name('--out')}"
                raise BadInputError(f"{out}: another run is using it; {advice}") from None
            time.sleep(0.2)
    try:
        yield
    finally:
        ray.kill(holder)
