"""Puts pictures and texts into one space of vectors: a few at a time, or a whole dataset."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ommat import _checks, _core, _media, _tables
from ommat._closing import Closing
from ommat._compat import Unpack, batched
from ommat.errors import BadInputError
from ommat.labelling import JobOptions, JobSpec, Outcome
from ommat.model import EmbedderOptions, MediaOptions, Model, core_model_options

# Of one call into the core. It holds their files or pixels all at once, so this keeps the memory flat.
_PICTURES_AT_ONCE = 32


class EmbedOptions(EmbedderOptions, JobOptions, MediaOptions, total=False):
    """The options of `ommat embed`, under the same names. None is the same as leaving one out."""


class Embedder(Closing):
    """A SigLIP model: a Hugging Face name or a folder.

    Its vectors have length 1, so the cosine of two is their dot product. Any number of threads may call it at once.
    """

    def __init__(self, name: _checks.Location | None = None, **options: Unpack[EmbedderOptions]) -> None:
        self._options = _checks.known(options, EmbedderOptions.__annotations__)
        self._open: _core.OpenEmbedder | None = _core.OpenEmbedder(core_model_options(name, self._options))
        self.name, self.dimension = self._open.name(), self._open.dimension()

    def images(self, images: _media.Picture | Iterable[_media.Picture]) -> NDArray[np.float32]:
        """A row for each picture or video: a path, a URL, a file's bytes, an array or a PIL image."""
        given = (_media.one(f"images[{place}]", image) for place, image in enumerate(_several(images)))
        notices: set[str] = set()
        batches = [self._embed(batch, notices) for batch in batched(given, _PICTURES_AT_ONCE)]
        for notice in sorted(notices):
            warnings.warn(notice, stacklevel=2)
        return self._joined(batches)

    def texts(self, texts: str | Iterable[str]) -> NDArray[np.float32]:
        """A row for each text. The first call loads the model's text tower."""
        batches = batched(_checks.texts("texts", texts), _core.MAX_EMBEDDING_INPUTS)
        return self._joined([self._embed(batch, set()) for batch in batches])

    def _joined(self, batches: list[NDArray[np.float32]]) -> NDArray[np.float32]:
        return np.concatenate([np.empty((0, self.dimension), np.float32), *batches])

    def _embed(self, inputs: Sequence[str | _media.Given], notices: set[str]) -> NDArray[np.float32]:
        if (embedder := self._open) is None:
            raise BadInputError("the embedder has been closed; open another")
        values, raised = embedder.embed(inputs)
        notices.update(raised)
        return np.frombuffer(values, np.float32).reshape(-1, self.dimension)

    def close(self) -> None:
        """Frees the model's memory and threads, once the calls in progress have ended."""
        self._open = None

    def __repr__(self) -> str:
        return f"ommat.Embedder({self.name!r})"


class Embeddings(Outcome):
    """The outcome of a job that wrote embeddings.parquet."""

    TABLE = "embeddings.parquet"


def embed(
    source: _tables.Source,
    *,
    out: _checks.Location,
    embedder: _checks.Location | Embedder | None = None,
    model: _checks.Location | Embedder | None = None,
    shard: str | None = None,
    **options: Unpack[EmbedOptions],
) -> Embeddings:
    """Embeds every item of `source`, and writes embeddings.parquet into `out`. `model` is another name for `embedder`.

    `source` is a path or a URL, a list of files or pictures, or a table such as a DataFrame.

    The same call again resumes, as the command line does. A bad item gets an `error` row and a warning; an exception
    means that the job has halted, and what was finished is kept.
    """
    with _tables.saved(source, out) as location:
        spec = embed_spec(location, out, embedder, model, options)
        return Embeddings.of(spec.run(shard), spec.out)


class EmbedSpec(JobSpec):
    def open(self, model: Model | None = None) -> _core.Job:
        return _core.open_embed_job(
            core_model_options(self.model_name, self.model), _core.Asking(**self.asking), **self.job
        )


def embed_spec(
    source: object,
    out: object,
    embedder: _checks.Location | Embedder | None,
    model: _checks.Location | Embedder | None,
    options: Mapping[str, Any],
) -> EmbedSpec:
    if embedder is not None and model is not None:
        raise BadInputError("both embedder and model are given, which are one option; leave one out")
    chosen = model if embedder is None else embedder
    options = _checks.known(options, EmbedOptions.__annotations__)
    if isinstance(chosen, Embedder):
        options = chosen._options | options
        chosen = chosen.name
    return EmbedSpec(**vars(JobSpec.of(source, [], out, chosen, options)))


def _several(images: Any) -> Iterable[Any]:
    """An array of four dimensions is a batch, and one of one dimension holds paths or pictures."""
    is_file = isinstance(images, str | bytes | bytearray | memoryview) or hasattr(images, "read")
    return [images] if is_file or not isinstance(images, Iterable) or getattr(images, "ndim", 1) in (2, 3) else images
