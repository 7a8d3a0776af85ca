"""What Python 3.10 and 3.11 lack."""

import itertools
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

if sys.version_info >= (3, 11):
    from typing import Required, Self, Unpack
elif TYPE_CHECKING:
    from typing_extensions import Required, Self, Unpack
else:
    # Only type checkers read these, so the package need not depend on typing_extensions.
    class Required:
        def __class_getitem__(cls, item: Any) -> Any:
            return item

    Self, Unpack = Any, Required

__all__ = ["Required", "Self", "Unpack", "add_note", "batched"]

Item = TypeVar("Item")


def batched(items: Iterable[Item], size: int) -> Iterator[tuple[Item, ...]]:
    rest = iter(items)
    while batch := tuple(itertools.islice(rest, size)):
        yield batch


def add_note(error: BaseException, note: str) -> None:
    vars(error).setdefault("__notes__", []).append(note)
