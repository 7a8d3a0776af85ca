"""Spreads a job, or the reading of a dataset, over a Ray cluster."""

import contextlib
import dataclasses
import logging
import os
import tempfile
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ommat import _checks, _core, _tables
from ommat._compat import Unpack, add_note
from ommat.embedding import Embeddings, EmbedOptions, embed_spec
from ommat.errors import BadInputError, Error, FailedError
from ommat.labelling import JobSpec, LabelOptions, Labels, Prompts
from ommat.stream import StreamOptions

try:
    import ray
except ImportError as missing:
    raise ImportError("ommat.ray needs Ray; install it with pip install 'ray[data]'") from missing

from ommat._ray_fleet import Fleet, claim

if TYPE_CHECKING:
    import ray.data

MAX_WORKERS = 10_000
# A worker with more threads gains less than two with half as many each, and each holds a copy of the model.
_USUAL_THREADS = 8


def label(
    source: _tables.Source,
    *,
    prompt: Prompts,
    out: _checks.Location,
    model: _checks.Location | None = None,
    address: str | None = None,
    workers: int | None = None,
    actor_options: Mapping[str, Any] | None = None,
    **options: Unpack[LabelOptions],
) -> Labels:
    """`ommat.label` on a cluster, with the same result. Every node must reach `source`, and `out`: a folder or S3.

    Each of `workers` has `threads` CPUs and its own copy of the model; by default they fill the cluster. The same call
    again resumes, with any number of workers. `actor_options` go to Ray.
    """
    with _tables.saved(source, out) as location:
        spec = JobSpec.of(location, prompt, out, model, options)
        spec.job["is_on_ray"] = True
        return Labels.of(_spread(spec, address, workers, actor_options), spec.out)


def embed(
    source: _tables.Source,
    *,
    out: _checks.Location,
    embedder: _checks.Location | None = None,
    model: _checks.Location | None = None,
    address: str | None = None,
    workers: int | None = None,
    actor_options: Mapping[str, Any] | None = None,
    **options: Unpack[EmbedOptions],
) -> Embeddings:
    """`ommat.embed` on a cluster, as `label` is."""
    with _tables.saved(source, out) as location:
        spec = embed_spec(location, out, embedder, model, options)
        return Embeddings.of(_spread(spec, address, workers, actor_options), spec.out)


def _spread(
    spec: JobSpec, address: str | None, workers: int | None, actor_options: Mapping[str, Any] | None
) -> dict[str, Any]:
    if spec.model_name is not None and os.path.isdir(_checks.location("model", spec.model_name)):
        spec.model_name = os.path.realpath(spec.model_name)
    spec.job |= {name: _from_anywhere(spec.job[name]) for name in ("source", "out")}
    workers = None if workers is None else _checks.whole("workers", workers, 1, MAX_WORKERS)

    with contextlib.ExitStack() as stack:
        job = stack.enter_context(contextlib.closing(spec.open()))
        _connect(address)
        folder = spec.out
        if "://" in folder:
            stack.enter_context(claim(spec.out))
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="ommat-job-"))
        job.start_dispatch(os.fsencode(folder))
        workers, threads = _layout(workers, spec.model.get("threads", 1 if spec.model.get("upstream") else None))
        spec = dataclasses.replace(
            spec, model_name=job.pinned_model() or spec.model_name, model=spec.model | {"threads": threads}
        )
        try:
            with contextlib.closing(Fleet(spec, workers, {"num_cpus": threads, **(actor_options or {})})) as fleet:
                fleet.work_through(job)
        except (Error, KeyboardInterrupt) as halt:
            kept = job.finish_dispatch(True)
            done = kept["answered"] + kept["failed"]
            add_note(halt, f"{done:,} of {kept['items']:,} items are finished and kept; run the same again to go on")
            raise
        return job.finish_dispatch(False)


def read_frames(
    source: _checks.Location, *, parallelism: int | None = None, **options: Unpack[StreamOptions]
) -> "ray.data.Dataset":
    """A LeRobot dataset's frames as a Ray Dataset, a row each, as `ommat.FrameStream` gives them.

    Each of `parallelism` tasks reads its own run of frames, in order unless `shuffle` is set.
    """
    from ommat._ray_frames import FrameSource, read_datasource

    for name in ("rank", "world_size", "even", "coverage"):
        if options.get(name) is not None:
            raise BadInputError(f"{name} is for a FrameStream, and read_frames gives every frame once; leave it out")
    blocks = None if parallelism is None else _checks.whole("parallelism", parallelism, 1)
    frames: ray.data.Dataset = read_datasource(FrameSource(source, options), override_num_blocks=blocks)
    return frames


def _from_anywhere(location: bytes) -> bytes:
    return location if b"://" in location else os.path.abspath(location)


def _connect(address: str | None) -> None:
    if ray.is_initialized():
        return
    address = address or os.environ.get("RAY_ADDRESS") or "auto"
    try:
        ray.init(address=_checks.text("address", address), logging_level=logging.WARNING)
    except (ConnectionError, ValueError) as error:
        raise FailedError(f"no Ray cluster at {address} ({error}); start one with ray start, or name another") from None


def _layout(workers: int | None, threads: int | None) -> tuple[int, int]:
    """The workers, and the threads of each, with what is not given chosen to fill the cluster."""
    nodes = [cpus for node in ray.nodes() if node["Alive"] and (cpus := int(node["Resources"].get("CPU", 0)))]
    if not nodes:  # a cluster that grows on demand
        return workers or 1, threads or 1
    if threads is None:
        threads = max(1, min(*nodes, sum(nodes) // workers if workers else _USUAL_THREADS))
    if threads > max(nodes):
        name = _core.option_name("--threads")
        raise BadInputError(f"{name} is {threads}, and the largest node has {max(nodes)} CPUs; give no more than that")
    return workers or sum(cpus // threads for cpus in nodes), threads
