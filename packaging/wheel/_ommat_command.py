"""The wheel's `ommat` script, which becomes the compiled program. It lies outside the package to import none of it."""

import os
import signal
import sys


def main() -> None:
    program = os.path.join(os.path.dirname(os.path.abspath(__file__)), "ommat", "_libs", "ommat")
    # Python ignores it, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    python = os.environ.get("OMMAT_PYTHON") or sys.executable
    os.execve(program, ["ommat", *sys.argv[1:]], {**os.environ, "OMMAT_PYTHON": python})
