"""Tables on standard output, progress on standard error."""

import os
import statistics
import subprocess
import sys
from pathlib import Path


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def from_doctor(*topics: str) -> list[str]:
    program = Path(os.environ["OMMAT_BUILD_DIR"]) / "ommat"
    doctor = subprocess.run([program, "doctor"], check=True, capture_output=True, text=True).stdout
    return [line for line in doctor.splitlines() if line.startswith(topics)]


def kernels_in_use() -> str:
    return from_doctor("kernels")[0].split()[1]


def medians(rounds: list[dict[str, float]]) -> dict[str, float]:
    return {name: statistics.median(figures[name] for figures in rounds) for name in rounds[0]}


def print_machine() -> None:
    print(*from_doctor("cpu", "features", "kernels"), sep="\n")


def print_table(*rows: list[str]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print()
    for row in [rows[0], ["-" * width for width in widths], *rows[1:]]:
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) + " |")
