"""Undoes what the SVT-AV1 encoder does to its caller."""

import contextlib
import os
from collections.abc import Iterator


@contextlib.contextmanager
def priority_kept() -> Iterator[None]:
    """As root, it leaves the thread at real-time priority, and all later children would starve the other workers."""
    policy, settings = os.sched_getscheduler(0), os.sched_getparam(0)
    try:
        yield
    finally:
        os.sched_setscheduler(0, policy, settings)
