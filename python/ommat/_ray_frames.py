"""A LeRobot dataset as a source of Ray Data."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from ray.data import Datasource, ReadTask, read_datasource
from ray.data.block import BlockAccessor, BlockMetadata

from ommat import _checks, _core
from ommat._compat import batched
from ommat.stream import FrameStream, Item

__all__ = ["FrameSource", "read_datasource"]

_BLOCK_BYTES = 64 * 2**20


class FrameSource(Datasource):  # type: ignore[misc, unused-ignore]
    def __init__(self, source: _checks.Location, options: Mapping[str, Any]) -> None:
        super().__init__()  # type: ignore[no-untyped-call, unused-ignore]
        # Ray gives a task one CPU.
        self._options: dict[str, Any] = {"shuffle": False, "threads": 1}
        self._options |= {name: value for name, value in options.items() if value is not None}
        with FrameStream(source, **self._options) as stream:
            self._source, self._frames = stream._source, stream.num_frames
            self._row_bytes = sum(np.asarray(value).nbytes for value in stream.read(0).values()) if self._frames else 1

    def get_name(self) -> str:
        return "Frames"

    def estimate_inmemory_data_size(self) -> int:
        return self._frames * self._row_bytes

    def get_read_tasks(self, parallelism: int, *_: Any, **__: Any) -> list[Any]:
        rows = max(1, _BLOCK_BYTES // self._row_bytes)
        spans = max(1, min(parallelism, self._frames, _core.MAX_SPANS))
        size = self.estimate_inmemory_data_size() // spans
        about = BlockMetadata(num_rows=None, size_bytes=size, input_files=None, exec_stats=None)
        shares = (self._options | {"rank": span, "world_size": spans} for span in range(spans))
        return [ReadTask(functools.partial(_read, self._source, share, rows), about) for share in shares]


def _read(source: str, options: dict[str, Any], rows: int) -> Iterator[Any]:
    with FrameStream(source, **options) as stream:
        for items in batched(stream, rows):
            yield BlockAccessor.batch_to_block({key: _column(items, key) for key in items[0]})


def _column(items: tuple[Item, ...], key: str) -> Any:
    values = [item[key] for item in items]
    return np.array(values, dtype=object) if isinstance(values[0], str) else np.stack(values)
