"""Works around faults of the encoders that write the tests' videos."""

import contextlib
import os
from collections.abc import Iterator


@contextlib.contextmanager
def priority_kept() -> Iterator[None]:
    """As root, SVT-AV1 leaves the thread at real-time priority, and later children would starve the other workers."""
    policy, settings = os.sched_getscheduler(0), os.sched_getparam(0)
    try:
        yield
    finally:
        os.sched_setscheduler(0, policy, settings)


def short_clip_options(encoder: str, frames: int) -> dict[str, str]:
    """With B-frames allowed, x265 takes the decode times of one or two frames from uninitialised memory."""
    return {"bf": "0"} if encoder == "libx265" and frames < 3 else {}
