"""The process that a command with `--ray` becomes. Its one argument is a file descriptor with the job in JSON."""

import json
import logging
import signal
import sys
import warnings
from typing import Any

from ommat import _core
from ommat.errors import BadInputError, Error


def _run(function: str, arguments: dict[str, Any]) -> int:
    try:
        import ommat.ray
    except ImportError as error:
        raise BadInputError(str(error)) from None
    ommat.ray._connect(arguments["address"])
    # Ray's own handler would end the process before the results are written.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    outcome = getattr(ommat.ray, function)(**arguments)
    print(outcome.summary)
    return 1 if outcome.failed else 0


def main() -> int:
    _core.use_flags()
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("ommat: %(message)s"))
    log = logging.getLogger("ommat")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    warnings.filterwarnings("ignore", category=FutureWarning)
    warnings.showwarning = lambda message, *_, **__: log.warning("warning: %s", message)
    with open(int(sys.argv[1]), "rb") as file:
        call = json.load(file)
    try:
        return _run(call["function"], call["arguments"])
    except (Error, KeyboardInterrupt) as error:
        for line in [str(error) or "interrupted", *getattr(error, "__notes__", [])]:
            log.error("%s", line)
        return 130 if isinstance(error, KeyboardInterrupt) else 2 if isinstance(error, BadInputError) else 1
