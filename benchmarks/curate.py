"""Curating a collection: embedding it, labelling it by a cascade, searching it and finding its duplicates."""

import argparse
import os
import tempfile
from pathlib import Path

from harness import curate_cascade, curate_embed, curate_review, curate_similar
from harness.report import print_machine, print_table

# Each has add_options(parser), and rows(options, scratch), which gives rows of what, the figure and the target.
PARTS = {"embed": curate_embed, "cascade": curate_cascade, "similar": curate_similar, "review": curate_review}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS, metavar="PART", help=f"of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    for part in PARTS.values():
        part.add_options(parser)
    options = parser.parse_args()

    print_machine()
    rows = []
    for name in options.parts or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            rows += PARTS[name].rows(options, Path(scratch))
    print_table([f"On {options.threads} threads", "Measured", "Target"], *rows)


if __name__ == "__main__":
    main()
