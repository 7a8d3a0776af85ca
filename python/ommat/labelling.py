"""Labels a whole dataset, and never loses or repeats work."""

import contextlib
import logging
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeAlias, TypedDict

from ommat import _checks, _core, _tables
from ommat._compat import Required, Self, Unpack
from ommat.errors import BadInputError
from ommat.model import AskOptions, Model, ModelOptions, checked_ask_options, core_model_options

_log = logging.getLogger("ommat")


class Prompt(TypedDict, total=False):
    """A prompt whose `choices` or `schema` take the place of the job's."""

    text: Required[str]
    choices: Sequence[str] | None
    schema: Any


Prompts: TypeAlias = str | Prompt | Sequence[str | Prompt]


class JobOptions(TypedDict, total=False):
    """What `label` and `embed` share."""

    column: str | None
    every: int | str | None  # or a time, such as "2s"
    limit: int | None
    cameras: str | Sequence[str] | None
    episodes: str | Iterable[int] | None  # or "0,3-7"
    unit: Literal["frame", "episode"] | None
    retry_failed: bool | None
    in_flight: int | None
    progress: bool | None


class LabelOptions(JobOptions, AskOptions, ModelOptions, total=False):
    """The options of `ommat label`, under the same names. None is the same as leaving one out."""

    export: Literal["csv", "jsonl"] | Sequence[Literal["csv", "jsonl"]] | None
    stall_timeout: float | None
    api_key: str | None
    cascade: bool | None
    ask: int | str | None  # or "15%"
    agreement: float | None
    examples: _checks.Location | None
    expected_column: str | None
    embedder: _checks.Location | None


@dataclass(frozen=True)
class Outcome:
    """A job's outcome. It can be used as the path of the job's table, and as an Arrow table of it."""

    TABLE: ClassVar[str]

    path: str | None  # None for a shard while others are unfinished
    items: int
    answered: int
    failed: int
    summary: str
    notices: tuple[str, ...] = ()  # what was skipped, scaled or assumed

    @classmethod
    def of(cls, outcome: dict[str, Any], out: str) -> Self:
        """From what the core returned, whose notes and warnings it passes on."""
        for note in outcome["notes"]:
            _log.info("%s", note)
        for warning in outcome["notices"] + outcome["warnings"]:
            warnings.warn(warning, stacklevel=3)
        path = os.path.join(out, cls.TABLE) if outcome["is_written"] else None
        notices = (*outcome["notes"], *outcome["notices"])
        return cls(path, outcome["items"], outcome["answered"], outcome["failed"], outcome["summary"], notices)

    def __fspath__(self) -> str:
        if self.path is None:
            raise BadInputError(self.summary)
        return self.path

    def to_arrow(self) -> Any:
        """The table as it is now, as a `pyarrow.Table`."""
        with _tables.native_file(self) as file:
            return _tables.arrow().parquet.ParquetFile(file).read()

    def to_pandas(self) -> Any:
        return self.to_arrow().to_pandas()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow().__arrow_c_stream__(requested_schema)


class Labels(Outcome):
    """The outcome of a job that wrote labels.parquet."""

    TABLE = "labels.parquet"


def label(
    source: _tables.Source,
    *,
    prompt: Prompts = (),
    out: _checks.Location,
    model: _checks.Location | Model | None = None,
    shard: str | None = None,
    **options: Unpack[LabelOptions],
) -> Labels:
    """Asks about every item of `source`, and writes labels.parquet and report.html into `out`.

    `source` is a path or a URL, a list of files or pictures, or a table such as a DataFrame.

    The same call again resumes, as the command line does. A bad item gets an `error` row and a warning; an exception
    means that the job has halted, and what was finished is kept.
    """
    with _tables.saved(source, out) as location:
        spec = JobSpec.of(location, prompt, out, None if isinstance(model, Model) else model, options)
        return Labels.of(spec.run(shard, model if isinstance(model, Model) else None), spec.out)


@dataclass
class JobSpec:
    """A job's checked options, as plain data that another process can open it from."""

    model_name: _checks.Location | None
    model: dict[str, Any]
    asking: dict[str, Any]
    job: dict[str, Any]

    @staticmethod
    def of(
        source: object, prompt: object, out: object, model: _checks.Location | None, options: Mapping[str, Any]
    ) -> "JobSpec":
        def among(names: Iterable[str]) -> dict[str, Any]:
            return {name: rest.pop(name) for name in names if name in rest}

        rest = dict(options)
        model_options = {
            name: value for name, value in among(ModelOptions.__annotations__).items() if value is not None
        }
        asking = checked_ask_options(among(AskOptions.__annotations__))
        job = _checks.options(rest, _JOB_CHECKS, [*AskOptions.__annotations__, *ModelOptions.__annotations__])
        job |= {"source": _checks.location("source", source), "out": _checks.location("out", out)}
        given = _checks.items("prompt", [prompt] if isinstance(prompt, str | Mapping) else prompt)
        prompts = [_checked_prompt(one) for one in given]
        job["prompt"] = [text for text, _ in prompts]
        job["formats"] = [own or asking for _, own in prompts]
        if "seed" in asking:
            job["seed"] = asking["seed"]
        return JobSpec(model, model_options, asking, job)

    @property
    def out(self) -> str:
        return os.fsdecode(self.job["out"])

    def run(self, shard: str | None, model: Model | None = None) -> dict[str, Any]:
        """In this process."""
        if shard is not None:
            self.job["shard"] = _checks.text("shard", shard)
        with contextlib.closing(self.open(model)) as job:
            return job.run()

    def open(self, model: Model | None = None) -> _core.Job:
        if model is not None and model._open is None:
            raise BadInputError("the model has been closed; open another")
        if model is not None and self.model:
            raise BadInputError(f"{next(iter(self.model))} is given beside an open model; give it to ommat.Model")
        options = core_model_options(self.model_name, self.model)
        return _core.open_label_job(options, model._open if model else None, _core.Asking(**self.asking), **self.job)


def _checked_prompt(prompt: object) -> tuple[str, dict[str, Any]]:
    """Its text, and its own choices or schema."""
    if not isinstance(prompt, Mapping):
        return _checks.text("prompt", prompt), {}
    own = _checks.known(prompt, Prompt.__annotations__)
    return _checks.text("a prompt's text", own.pop("text", None)), checked_ask_options(own)


def _count_or_text(name: str, value: object) -> str:
    return _checks.text(name, value) if isinstance(value, str) else str(_checks.whole(name, value, 1))


_JOB_CHECKS: _checks.Checks = {
    "column": _checks.text,
    "every": _count_or_text,
    "limit": lambda name, value: _checks.whole(name, value, 1),
    "cameras": _checks.texts,
    "episodes": _checks.episodes,
    "unit": lambda name, value: _checks.one_of(name, value, ("frame", "episode")),
    "export": lambda name, value: [_checks.one_of(name, one, ("csv", "jsonl")) for one in _checks.texts(name, value)],
    "retry_failed": _checks.flag,
    "in_flight": lambda name, value: _checks.whole(name, value, 1, _core.MAX_IN_FLIGHT),
    "stall_timeout": lambda name, value: _checks.real(name, value, *_core.STALL_SECONDS_RANGE),
    "api_key": _checks.text,
    "progress": _checks.flag,
    "cascade": _checks.flag,
    "ask": _count_or_text,
    "agreement": lambda name, value: _checks.real(name, value, *_core.AGREEMENT_RANGE),
    "examples": _checks.location,
    "expected_column": _checks.text,
    "embedder": _checks.location,
}
