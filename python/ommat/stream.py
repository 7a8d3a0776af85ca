"""Streams the frames of a LeRobot dataset: every one once an epoch, shuffled and resumable."""

from __future__ import annotations

import functools
import json
import operator
import os
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np

from ommat import _checks, _core
from ommat._closing import Closing
from ommat._compat import Self, Unpack
from ommat.errors import BadInputError

Item: TypeAlias = dict[str, Any]
Checkpoint: TypeAlias = dict[str, Any]

CHECKPOINT_FORMAT = "ommat.FrameStream"


class StreamOptions(TypedDict, total=False):
    """What a stream reads and how. None is the same as leaving one out."""

    cameras: str | Sequence[str] | None
    episodes: str | Iterable[int] | None  # or "0,3-7"
    delta_timestamps: Mapping[str, Iterable[float]] | None
    resize: tuple[int, int] | None  # height, width
    shuffle: bool | None
    coverage: Literal["exact", "sampled"] | None
    pool_size: int | None
    seed: int | None
    rank: int | None
    world_size: int | None
    even: Literal["pad", "drop"] | None
    prefetch_episodes: int | None
    range_subranges: int | None
    fetch_workers: int | None
    threads: int | None
    cache_memory: int | str | None
    decode_memory: int | str | None


class FrameStream(Closing):
    """One rank's share of a dataset on disk, or at an http(s)://, s3:// or hf://datasets/ address.

    Items have LeRobot's keys and NumPy arrays; cameras are uint8, channels first. Each loop over the stream starts at
    the beginning of the epoch, but the first one after `load_state_dict` goes on from the checkpoint.
    """

    def __init__(self, source: _checks.Location, **options: Unpack[StreamOptions]) -> None:
        self._options = _checks.options(options, _STREAM_CHECKS)
        self._core = _core.open_stream(_checks.location("source", source), **self._options)
        self._locks: dict[int, threading.RLock] = {}
        self._pass = object()
        self._is_resumed = False
        # Its threads must have ended before the libraries that they are in are unloaded.
        weakref.finalize(self, _pause, self._core, self._locks)
        self._describe()

    def _describe(self) -> None:
        about = self._core.describe()
        self.__dict__.pop("stats", None)
        self._source = os.fsdecode(about["location"])
        self.fps: float = int(about["fps"]) if about["fps"].is_integer() else about["fps"]
        self.features: dict[str, dict[str, Any]] = json.loads(about["features"], object_hook=_with_tuple_shape)
        self.cameras: list[str] = about["cameras"]
        self.num_frames: int = about["frames"]
        self.num_episodes: int = about["episodes"]

    @property
    def _lock(self) -> threading.RLock:
        return _lock_of_process(self._locks)

    def __len__(self) -> int:
        """This rank's items in a whole epoch."""
        return self._core.rank_size()

    def __iter__(self) -> Iterator[Item]:
        with self._lock:
            if not self._is_resumed:
                self._core.start(self.epoch)
            self._is_resumed = False
            self._pass = object()
            return _Pass(self, self._pass)

    def read(self, index: int) -> Item:
        """One frame, counted over the selected episodes as in LeRobotDataset. It does not move the stream."""
        index = operator.index(index)
        if not -self.num_frames <= index < self.num_frames:
            raise IndexError(f"there is no frame {index}; the selected episodes have {self.num_frames}")
        with self._lock:
            return self._core.read(index % self.num_frames)

    @functools.cached_property
    def stats(self) -> dict[str, dict[str, Any]] | None:
        """Each feature's "mean", "std" and so on over the whole dataset, as arrays; None if it has none."""
        with self._lock:
            stats = json.loads(self._core.stats())
        if stats is None:
            return None
        return {key: {name: _stat_array(value) for name, value in values.items()} for key, values in stats.items()}

    @property
    def epoch(self) -> int:
        return self._core.epoch()

    def set_epoch(self, epoch: int) -> None:
        """Each epoch has its own order. Setting the present one changes nothing, so a loaded checkpoint holds."""
        epoch = _checks.whole("epoch", epoch, 0, 2**63 - 1)
        with self._lock:
            if epoch != self.epoch:
                self._core.start(epoch)
                self._pass = object()

    def state_dict(self) -> Checkpoint:
        """Plain data that records which items have been yielded."""
        with self._lock:
            checkpoint: Checkpoint = json.loads(self._core.checkpoint())
        return checkpoint

    def load_state_dict(self, state: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> None:
        """Takes this rank's checkpoint; or a list of all ranks', which resumes at any world size."""
        texts = [json.dumps(checkpoint, default=repr) for checkpoint in checkpoints_in(state)]
        with self._lock:
            self._core.resume(texts)
            self._describe()  # on the Hub, it is now at the checkpoint's commit
            self._is_resumed = True
            self._pass = object()

    def report(self) -> dict[str, float]:
        """The items, waits and traffic of the present or last loop."""
        with self._lock:
            report: dict[str, float] = json.loads(self._core.report())
        return report

    @property
    def refill_wait(self) -> float:
        """The seconds for which the loop has waited for an episode's bytes, after the pool's first fill."""
        return self.report()["refill_wait"]

    @property
    def deferred_swaps(self) -> int:
        """With sampled coverage: the swaps that were put off because their bytes were not there."""
        return int(self.report()["deferred_swaps"])

    def close(self) -> None:
        """Ends the threads and frees their memory, as the end of an epoch does. Reading on starts them again."""
        with self._lock:
            self._core.pause()

    def _become_worker(self, worker: int, workers: int) -> None:
        """Narrows the stream to one loader worker's part of its rank."""
        share = {key: value for key, value in self._options.items() if key in ("rank", "world_size", "even")}
        with self._lock:
            self._core.set_share(**share, worker=worker, workers=workers)
            self._is_resumed = False

    def __getstate__(self) -> dict[str, Any]:
        return {"source": self._source, "options": self._options, "at": self.state_dict(), "resumed": self._is_resumed}

    def __setstate__(self, state: dict[str, Any]) -> None:
        FrameStream.__init__(self, state["source"], **state["options"])
        self._become_worker(state["at"]["worker"], state["at"]["workers"])
        self.load_state_dict(state["at"])
        self._is_resumed = state["resumed"]


class _Pass:
    """One loop over a stream. After an error, `next` tries the same item again."""

    def __init__(self, stream: FrameStream, token: object) -> None:
        self._stream: FrameStream | None = stream
        self._token = token

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Item:
        if (stream := self._stream) is not None:
            with stream._lock:
                if stream._pass is not self._token:
                    raise BadInputError("the stream has been started again since this loop began; use one at a time")
                if (item := stream._core.next()) is not None:
                    return item
        self._stream = None
        raise StopIteration


def checkpoints_in(state: object) -> list[Checkpoint]:
    """Ours, wherever they lie in lists and in the state of torchdata's StatefulDataLoader."""

    def search(value: object, depth: int) -> Iterator[Checkpoint]:
        if isinstance(value, Mapping) and value.get("format") == CHECKPOINT_FORMAT:
            yield dict(value)
        elif isinstance(value, Mapping | list | tuple) and depth < 16:
            if isinstance(value, Mapping) and value.get("_steps_since_snapshot"):
                raise BadInputError("the loader's state is from between two snapshots; use snapshot_every_n_steps=1")
            for inner in value.values() if isinstance(value, Mapping) else value:
                yield from search(inner, depth + 1)

    if not (found := list(search(state, 0))):
        raise _checks.wrong("the checkpoint", state, "what state_dict() returned, or a list of that from every rank")
    return found


def _lock_of_process(locks: dict[int, threading.RLock]) -> threading.RLock:
    # A forked child may find its parent's lock held, by a thread that it does not have.
    return locks.setdefault(os.getpid(), threading.RLock())


def _pause(core: _core.Stream, locks: dict[int, threading.RLock]) -> None:
    # The lock is kept, so that a daemon thread cannot start the stream again. Only at exit can one be holding it.
    lock = _lock_of_process(locks)
    if not lock.acquire(blocking=False):
        _core.end_other_calls()
        lock.acquire()
    core.pause()


def _with_tuple_shape(entry: dict[str, Any]) -> dict[str, Any]:
    return entry | {"shape": tuple(entry["shape"])} if isinstance(entry.get("shape"), list) else entry


def _stat_array(value: object) -> Any:
    array = np.atleast_1d(np.array(value))
    return array.astype(float) if array.dtype == object else array


def _deltas(name: str, value: object) -> dict[str, list[float]]:
    if not isinstance(value, Mapping):
        raise _checks.wrong(name, value, "a dict from a feature's name to a list of seconds")
    return {
        _checks.text(f"a key of {name}", key): [
            _checks.real(f"an offset of {key}", offset, -1e7, 1e7)
            for offset in _checks.items(f"{name}[{key!r}]", offsets)
        ]
        for key, offsets in value.items()
    }


def _sides(name: str, value: object) -> tuple[int, ...]:
    if not isinstance(value, Sequence) or len(value) != 2:
        raise _checks.wrong(name, value, "(height, width)")
    return tuple(_checks.whole(f"a side of {name}", side, 1, _core.MAX_RESIZE_SIDE) for side in value)


_STREAM_CHECKS: _checks.Checks = {
    "cameras": _checks.texts,
    "episodes": _checks.episodes,
    "delta_timestamps": _deltas,
    "resize": _sides,
    "shuffle": _checks.flag,
    "coverage": lambda name, value: _checks.one_of(name, value, ("exact", "sampled")),
    "pool_size": lambda name, value: _checks.whole(name, value, 1, _core.MAX_POOL_SIZE),
    "seed": lambda name, value: _checks.whole(name, value, 0, _checks.MAX_SEED),
    "rank": lambda name, value: _checks.whole(name, value, 0, _core.MAX_SPANS - 1),
    "world_size": lambda name, value: _checks.whole(name, value, 1, _core.MAX_SPANS),
    "even": lambda name, value: _checks.one_of(name, value, ("pad", "drop")),
    "prefetch_episodes": lambda name, value: _checks.whole(name, value, 0, _core.MAX_POOL_SIZE),
    "range_subranges": lambda name, value: _checks.whole(name, value, 1, _core.MAX_SUBRANGES),
    "fetch_workers": lambda name, value: _checks.whole(name, value, 1, _core.MAX_STREAM_THREADS),
    "threads": lambda name, value: _checks.whole(name, value, 1, _core.MAX_STREAM_THREADS),
    "cache_memory": _checks.size,
    "decode_memory": _checks.size,
}
