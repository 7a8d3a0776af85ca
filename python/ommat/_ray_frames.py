"""A LeRobot dataset as a source of Ray Data."""

import dataclasses
import functools
import json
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
            self._row_bytes = sum(map(_bytes_of, stream.read(0).values())) if self._frames else 1

    def get_name(self) -> str:
        return "Frames"

    def estimate_inmemory_data_size(self) -> int:
        return self._frames * self._row_bytes

    def get_read_tasks(self, parallelism: int, *_: Any, **__: Any) -> list[Any]:
        rows = max(1, _BLOCK_BYTES // self._row_bytes)
        spans = max(1, min(parallelism, self._frames, _core.MAX_SPANS))
        size = self.estimate_inmemory_data_size() // spans
        # Older releases of Ray require a schema here, and newer ones refuse it.
        fields = {field.name for field in dataclasses.fields(BlockMetadata)}
        unknown: dict[str, Any] = dict.fromkeys(fields & {"num_rows", "input_files", "exec_stats", "schema"})
        about = BlockMetadata(size_bytes=size, **unknown)
        shares = (self._options | {"rank": span, "world_size": spans} for span in range(spans))
        return [ReadTask(functools.partial(_read, self._source, share, rows), about) for share in shares]


def _read(source: str, options: dict[str, Any], rows: int) -> Iterator[Any]:
    stepped = options.get("delta_timestamps", {})
    with FrameStream(source, **options) as stream:
        for items in batched(stream, rows):
            yield BlockAccessor.batch_to_block({key: _column(items, key, key in stepped) for key in items[0]})


def _bytes_of(value: object) -> int:
    return value.nbytes if isinstance(value, np.ndarray | np.generic) else len(str(value))


def _column(items: tuple[Item, ...], key: str, has_steps: bool) -> Any:
    values = [item[key] for item in items]
    if has_steps and isinstance(values[0], list) and all(isinstance(step, str) for value in values for step in value):
        return np.array(values)
    if all(isinstance(value, np.ndarray | np.generic) for value in values):
        if len({value.shape for value in values}) == 1:
            return np.stack(values)
    elif not all(isinstance(value, str | bytes) for value in values):
        # Such as language annotations. Their lengths and members vary, so blocks would not agree on an Arrow type.
        values = [json.dumps(value, ensure_ascii=False) for value in values]
    return np.fromiter(values, dtype=object, count=len(values))
