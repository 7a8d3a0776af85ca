"""Fills a folder with the libraries that a program needs, less those that the wheels leave out: trim.py PROGRAM FOLDER

A program that looks there first starts in under half the time. Its tests then also try the wheels' list.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import elf
from elf import Binary
from left_out import STAND_IN, build_stand_in, find_libraries, is_left_out, without_tracing


def fill(folder: Path, program: Path) -> None:
    libraries = find_libraries([Binary.read(program)])
    build_stand_in(libraries, folder / STAND_IN)
    for name, library in libraries.items():
        absent = {needed: STAND_IN for needed in library.needs if is_left_out(name, needed)}
        if absent:
            (folder / name).write_bytes(without_tracing(library.path.read_bytes()))
            elf.replace_needs(folder / name, absent)
        else:
            (folder / name).symlink_to(library.path)  # a library looks for others beside the name it was loaded by


def main() -> None:
    program, folder = map(Path, sys.argv[1:])
    # A running program has the old files mapped, so they are removed and never written over.
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch, folder.name)
        draft.mkdir()
        fill(draft, program)
        if folder.exists():
            shutil.rmtree(folder)
        draft.rename(folder)


if __name__ == "__main__":
    main()
