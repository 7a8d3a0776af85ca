"""Turns a job's answers, or a part of a robot dataset, into a dataset that trainers read."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from ommat import _checks, _core
from ommat.labelling import Labels

# The caller asked for these to be left out, so they are no cause for a warning.
_SELECTIONS = {"not_chosen", "other_answer", "low_probability", "duplicate"}


@dataclass(frozen=True)
class Export:
    """An export's outcome. It can be used as the path of its folder."""

    path: str
    exported: int  # items, or episodes for the format "lerobot"
    left_out: Mapping[str, int]  # by reason
    summary: str

    def __fspath__(self) -> str:
        return self.path


def export(
    source: _checks.Location | Labels,
    *,
    to: _checks.Location,
    format: Literal["folders", "parquet", "lerobot"],
    only: str | Sequence[str] | None = None,
    min_probability: float | None = None,
    drop_duplicates: bool = False,
    embedder: _checks.Location | None = None,
    threads: int | None = None,
    cameras: str | Sequence[str] | None = None,
    episodes: str | Iterable[int] | None = None,
    progress: bool | None = None,
) -> Export:
    """Writes the folder `to` whole, or raises and leaves nothing.

    `source` is a job's folder, what `ommat.label` returned, or a LeRobot dataset. Whatever is converted, or left out
    though the options select it, gives a warning.
    """
    given = {
        "only": only,
        "min_probability": min_probability,
        "drop_duplicates": drop_duplicates,
        "embedder": embedder,
        "threads": threads,
        "cameras": cameras,
        "episodes": episodes,
        "progress": progress,
    }
    folder = _checks.location("to", to)
    outcome = _core.export(
        source=_checks.location("source", os.path.dirname(source) if isinstance(source, Labels) else source),
        to=folder,
        format=_checks.one_of("format", format, ("folders", "parquet", "lerobot")),
        **_checks.options(given, _CHECKS),
    )
    for line in [*outcome["notes"], *(line for reason, _, line in outcome["omissions"] if reason not in _SELECTIONS)]:
        warnings.warn(line, stacklevel=2)
    left_out = {reason: count for reason, count, _ in outcome["omissions"]}
    return Export(os.fsdecode(folder), outcome["exported"], left_out, outcome["summary"])


def _answers(name: str, value: object) -> list[str]:
    if answers := _checks.texts(name, value):
        return answers
    raise _checks.wrong(name, value, "at least one answer, or None for all")


_CHECKS: _checks.Checks = {
    "only": _answers,
    "min_probability": lambda name, value: _checks.real(name, value, 0, 1),
    "drop_duplicates": _checks.flag,
    "embedder": _checks.location,
    "threads": _checks.threads,
    "cameras": _checks.texts,
    "episodes": _checks.episodes,
    "progress": _checks.flag,
}
