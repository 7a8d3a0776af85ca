"""Checks and corrects a job's answers, as `ommat review` does without its page."""

import contextlib
import json
import os
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ommat import _checks, _core
from ommat.errors import BadInputError
from ommat.labelling import Labels


@dataclass(frozen=True)
class Audit:
    """The share of all answers that are right, with its 95% interval, from a random sample."""

    sampled: int
    right: int
    accuracy: float
    low: float
    high: float


@dataclass(frozen=True)
class Review:
    """Where a job's review stands."""

    next: list[str]  # the ids that were asked for
    items: int
    checked: int
    corrected: int  # checked, with another answer than the job's
    relearned: int  # unchecked, with another answer than the job's
    audit: Audit | None
    summary: str
    notes: list[str]


def review(
    job: _checks.Location | Labels,
    *,
    corrections: _checks.Location | Mapping[str, object] | Any = None,
    next: int | None = None,
    audit: bool = False,
    undo: bool = False,
    prompt: int | None = None,
    expected_column: str | None = None,
    embed: bool | None = None,
    embedder: _checks.Location | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Review:
    """Takes a person's answers, answers the other items again, rewrites the job's outputs, and offers `next` ids.

    `job` is a job's folder, or what `ommat.label` returned. `corrections` maps ids to answers, or is a table with the
    columns `id` and `answer`: a path, a DataFrame or an Arrow table. If one is wrong, it raises and takes none.
    """
    given = {
        "folder": os.path.dirname(job) or "." if isinstance(job, Labels) else job,
        "next": next,
        "audit": audit,
        "undo": undo,
        "prompt": prompt,
        "expected_column": expected_column,
        "embed": True if embed is None and embedder is not None else embed,
        "embedder": embedder,
        "threads": threads,
        "progress": progress,
    }
    options = _checks.options(given, _CHECKS)
    if "folder" not in options:
        raise _checks.wrong("job", job, "a job's folder")
    if audit and next is None and corrections is None:
        raise BadInputError("audit needs next, which draws the sample, or corrections, which has its answers")
    with _as_table(corrections, prompt or 1) as table:
        about = json.loads(_core.review(**options, **({"corrections": table} if table else {})))
    for note in about["notes"]:
        if note.startswith("warning: "):
            warnings.warn(note.removeprefix("warning: "), stacklevel=2)
    return Review(**about | {"audit": about["audit"] and Audit(**about["audit"])})


@contextlib.contextmanager
def _as_table(corrections: Any, prompt: int) -> Iterator[bytes | None]:
    if corrections is None or isinstance(corrections, str | os.PathLike):
        yield None if corrections is None else _checks.location("corrections", corrections)
        return
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "corrections.jsonl")
        with open(path, "w") as file:
            for row in _rows_of(corrections, "answer" if prompt == 1 else f"answer_{prompt}"):
                cells = {str(name): None if _is_missing(cell) else cell for name, cell in row.items()}
                print(json.dumps(cells, default=lambda cell: getattr(cell, "tolist", cell.__str__)()), file=file)
        try:
            yield os.fsencode(path)
        except BadInputError as error:
            raise BadInputError(
                str(error).replace(f"{path}, line", "corrections, row").replace(path, "corrections")
            ) from None


def _rows_of(corrections: Any, answer_column: str) -> list[Mapping[Any, Any]]:
    rows: list[Mapping[Any, Any]]
    if isinstance(corrections, Mapping):
        rows = [{"id": name, answer_column: answer} for name, answer in corrections.items()]
    elif hasattr(corrections, "to_pylist"):  # Arrow
        rows = corrections.to_pylist()
    elif hasattr(corrections, "to_dicts"):  # Polars
        rows = corrections.to_dicts()
    elif hasattr(corrections, "columns") and hasattr(corrections, "to_dict"):  # pandas
        rows = (corrections.reset_index() if corrections.index.name == "id" else corrections).to_dict("records")
    else:
        rows = _checks.items("corrections", corrections)  # type: ignore[assignment]
    if not rows or not all(isinstance(row, Mapping) for row in rows):
        raise _checks.wrong("corrections", corrections, "a dict of ids and answers, or a table, with at least one")
    return rows


def _is_missing(cell: object) -> bool:
    return (isinstance(cell, float) and cell != cell) or type(cell).__name__ in ("NAType", "NaTType")


_CHECKS: _checks.Checks = {
    "folder": lambda _, value: _checks.location("job", value),
    "next": lambda name, value: _checks.whole(name, value, 1, 1_000_000),
    "audit": _checks.flag,
    "undo": _checks.flag,
    "prompt": lambda name, value: _checks.whole(name, value, 1),
    "expected_column": _checks.text,
    "embed": _checks.flag,
    "embedder": _checks.location,
    "threads": _checks.threads,
    "progress": _checks.flag,
}
