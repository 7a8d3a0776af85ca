"""The frame stream as a PyTorch dataset."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
import torch.distributed
from torch.utils.data import IterableDataset, get_worker_info

from ommat import _checks
from ommat._compat import Unpack
from ommat.errors import BadInputError
from ommat.stream import Checkpoint, FrameStream, Item, StreamOptions, checkpoints_in

# Indices into the memory that a dataset shares with its loader's workers.
_EPOCH, _LOADS, _WORKERS_RAN, _RESUMED = range(4)
_MAX_WORKERS = 1024


class FrameDataset(IterableDataset[Item]):
    """An IterableDataset whose items equal LeRobotDataset's. It takes the options of `ommat.FrameStream`.

    `rank` and `world_size` are those of torch.distributed by default, and each loader worker reads a part of its rank's
    share. Cameras are float32 from 0 to 1; with `return_uint8`, those that are videos are uint8.
    """

    def __init__(
        self,
        source: _checks.Location,
        *,
        return_uint8: bool = False,
        image_transforms: Callable[[torch.Tensor], torch.Tensor] | None = None,
        **options: Unpack[StreamOptions],
    ) -> None:
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            if options.get("world_size") is None:
                options["world_size"] = torch.distributed.get_world_size()
            if options.get("rank") is None and options["world_size"] != 1:
                options["rank"] = torch.distributed.get_rank()
        self._stream = FrameStream(source, **options)
        self._return_uint8 = return_uint8
        self._image_transforms = image_transforms
        self.fps, self.features, self.cameras = self._stream.fps, self._stream.features, self._stream.cameras
        self.num_frames, self.num_episodes = self._stream.num_frames, self._stream.num_episodes

        self._shared = torch.zeros(_RESUMED + _MAX_WORKERS, dtype=torch.int64)
        self._shared[_EPOCH] = -1
        self._shared.share_memory_()  # type: ignore[no-untyped-call, unused-ignore]
        self._loads = 0  # that this copy knows of; a worker has resumed once its slot holds the same number
        self._checkpoints: list[Checkpoint] = []
        self._is_own_load = False  # the checkpoints were loaded in this worker, by its loader
        self._loaded_epoch = 0

    def __len__(self) -> int:
        """This rank's items in a whole epoch."""
        return len(self._stream)

    @property
    def stats(self) -> dict[str, dict[str, Any]] | None:
        return self._stream.stats

    @property
    def epoch(self) -> int:
        """That of the next loop."""
        if self._is_resuming():
            return self._loaded_epoch
        return epoch if (epoch := int(self._shared[_EPOCH])) >= 0 else self._loaded_epoch

    def set_epoch(self, epoch: int) -> None:
        """Reaches persistent workers too. A loaded checkpoint holds if it is of this epoch."""
        self._shared[_EPOCH] = _checks.whole("epoch", epoch, 0, 2**63 - 1)
        self._stream.set_epoch(epoch)
        if epoch != self._loaded_epoch:
            self._shared[_RESUMED:] = self._loads

    def __iter__(self) -> Iterator[Item]:
        worker, workers = _worker()
        if self._loads != self._shared[_LOADS] and not self._is_own_load:
            raise BadInputError("the dataset's checkpoint was loaded after its workers started; make a new loader")
        self._stream._become_worker(worker, workers)
        if self._is_resuming():
            self._stream.load_state_dict(self._checkpoints)
        else:
            self._stream.set_epoch(self.epoch)
        self._shared[_RESUMED + worker] = self._loads
        self._shared[_WORKERS_RAN] = get_worker_info() is not None
        self._is_own_load = False
        return map(self._tensors, self._stream)

    def _is_resuming(self) -> bool:
        return self._is_own_load or bool(self._shared[_RESUMED + _worker()[0]] != self._loads)

    def read(self, index: int) -> Item:
        """What LeRobotDataset gives for this index."""
        return self._tensors(self._stream.read(index))

    def state_dict(self) -> Checkpoint:
        """What this process has yielded. With workers, take the state of a StatefulDataLoader instead."""
        if self._is_resuming():
            return self._checkpoints[0] if len(self._checkpoints) == 1 else {"checkpoints": self._checkpoints}
        if self._shared[_WORKERS_RAN] and get_worker_info() is None:
            raise BadInputError(
                "the loader's workers have read the frames, not this process; "
                "use torchdata's StatefulDataLoader, and take its state_dict()"
            )
        return self._stream.state_dict()

    def load_state_dict(self, state: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> None:
        """Takes one checkpoint; or a list of every rank's loader state, to resume with other ranks or workers.

        They are checked when the next loop starts, since only then is the number of workers known.
        """
        checkpoints = checkpoints_in(state)
        self._loaded_epoch = _checks.whole("the checkpoint's epoch", checkpoints[0].get("epoch"), 0, 2**63 - 1)
        self._checkpoints = checkpoints
        if get_worker_info() is None:
            self._loads += 1
            self._shared[_LOADS] = self._loads
        else:
            self._is_own_load = True

    def _tensors(self, item: Item) -> Item:
        for key, value in item.items():
            if isinstance(value, np.ndarray):
                item[key] = torch.from_numpy(value)
        for key in self.cameras:
            if item[key].dtype != torch.uint8:
                continue
            if not (self._return_uint8 and self.features[key]["dtype"] == "video"):
                item[key] = item[key].to(torch.float32).div_(255)
            if self._image_transforms is not None:
                item[key] = self._image_transforms(item[key])
        return item

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A plain pickle copies the shared memory, and the copy must be shared in its turn.
        self.__dict__.update(state)
        self._shared.share_memory_()  # type: ignore[no-untyped-call, unused-ignore]


def _worker() -> tuple[int, int]:
    """This loader worker's number, and how many there are."""
    if (info := get_worker_info()) is None:
        return 0, 1
    return info.id, _checks.whole("num_workers", info.num_workers, 1, _MAX_WORKERS)
