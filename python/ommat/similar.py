"""Search and duplicate detection over a folder of embeddings."""

import os
import warnings
from typing import NamedTuple

from ommat import _checks, _core, _media
from ommat.errors import BadInputError


class Hit(NamedTuple):
    id: str
    score: float  # the cosine
    timestamp: float | None  # of a frame, in seconds


def search(
    folder: _checks.Location,
    text: str | None = None,
    *,
    image: _media.Picture | None = None,
    top: int = 10,
    embedder: _checks.Location | None = None,
    threads: int | None = None,
) -> list[Hit]:
    """The items nearest to a phrase or a picture, best first.

    `folder` is the `out` of `ommat.embed`, or what that returned.
    """
    if (text is None) == (image is None):
        raise BadInputError("give either text or image to search for")
    hits, notes = _core.search(
        _folder("folder", folder),
        _checks.text("text", text) if image is None else _media.one("image", image),
        **_checks.options({"top": top, "embedder": embedder, "threads": threads}, _CHECKS),
    )
    _warn(notes)
    return [Hit(*hit) for hit in hits]


def duplicates(
    folder: _checks.Location,
    *,
    against: _checks.Location | None = None,
    threshold: float | None = None,
    vectors_only: bool = False,
    threads: int | None = None,
) -> list[list[str]]:
    """Groups of the ids of copies, with the one to keep first in each. With `against`, that one is of that folder."""
    given = {"against": against, "threshold": threshold, "vectors_only": vectors_only, "threads": threads}
    groups, notes = _core.duplicates(_folder("folder", folder), **_checks.options(given, _CHECKS))
    _warn(notes)
    return groups


def _folder(name: str, value: object) -> bytes:
    path = _checks.location(name, value)
    return (os.path.dirname(path) or b".") if os.path.basename(path) == b"embeddings.parquet" else path


def _warn(notes: list[str]) -> None:
    for note in notes:
        warnings.warn(note, stacklevel=3)


_CHECKS: _checks.Checks = {
    "top": lambda name, value: _checks.whole(name, value, 1, _core.MAX_SEARCH_RESULTS),
    "embedder": _checks.location,
    "threads": _checks.threads,
    "against": _folder,
    "threshold": lambda name, value: _checks.real(name, value, -1, 1),
    "vectors_only": _checks.flag,
}
