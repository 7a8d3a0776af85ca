"""Gives the wheels private copies of the environment's libraries, without those that ommat never calls.

A process holds one library of each name, and binds a symbol to its first definition in any library that was loaded
globally, as PyTorch's and Ray's are. So both the files and their symbols get names of our own.
"""

import re
import sys
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import elf
from elf import Binary
from left_out import (
    ENVIRONMENT,
    STAND_IN,
    SYSTEM,
    build_stand_in,
    find_libraries,
    is_left_out,
    is_too_new,
    matches,
    without_tracing,
)

OLDEST_GLIBC = 28

# Under the LGPL. Their C functions keep their names, so that a user may put another build in their place.
REPLACEABLE = "libavcodec.* libavformat.* libavutil.* libde265.* libheif.* libiconv.* libkeyutils.* libsw*"


def private_name(library: str) -> str:
    return library if library.startswith("libommat") else "libommat-" + library.removeprefix("lib")


def private_symbols(binaries: Mapping[Path, Binary]) -> set[str]:
    names = {name for binary in binaries.values() for name in binary.defines if not name.startswith("PyInit_")}
    for binary in binaries.values():
        symbols = [*binary.imports, *binary.defines.values()]
        names -= {symbol.name for symbol in symbols if symbol.version.startswith(("GLIBC_", "GCC_"))}
        if matches(binary.path.name, f"{REPLACEABLE} ommat-pdf"):  # the renderer replaces malloc and its kin
            names -= {name for name in binary.defines if not name.startswith(("_Z", "__"))}
    return names


def forget_this_machine(path: Path) -> None:
    """Libraries look for settings and plug-ins in their environment, whose path anyone might own on another machine."""
    prefix, nowhere = bytes(ENVIRONMENT), b"/dev/null"
    if len(prefix) < len(nowhere):
        sys.exit(f"wheel: the path {ENVIRONMENT} is too short to be overwritten; build in a deeper folder")
    path.write_bytes(without_tracing(path.read_bytes().replace(prefix, nowhere.ljust(len(prefix), b"/"))))


def bundle(own: Mapping[Path, Path], folder: Path) -> list[Path]:
    """Copies each of `own` to its key's path, and their libraries into `folder`. Gives the libraries' originals."""
    binaries = {copy: Binary.read(original) for copy, original in own.items()}
    libraries = find_libraries(binaries.values())
    binaries |= {folder / private_name(name): library for name, library in libraries.items()}
    with tempfile.TemporaryDirectory() as scratch:
        build_stand_in(libraries, Path(scratch, STAND_IN))
        binaries[folder / STAND_IN] = Binary.read(Path(scratch, STAND_IN))
        for copy, binary in binaries.items():
            elf.call(elf.tool("strip"), "--strip-unneeded", "-o", copy, binary.path)

    private = private_symbols(binaries)
    users = {folder / private_name(name): name for name in libraries}
    for copy, binary in binaries.items():
        copy.chmod(0o755)
        forget_this_machine(copy)
        used = private.intersection([*binary.defines, *(symbol.name for symbol in binary.imports)])
        if used:
            elf.rename_symbols(copy, {name: f"{name}.ommat" for name in sorted(used)})  # a suffix still demangles
        needs = {name: STAND_IN for name in binary.needs if is_left_out(users.get(copy, ""), name)}
        needs |= {name: private_name(name) for name in binary.needs if name in libraries}
        elf.relink(
            copy, needs, "$ORIGIN" if copy.parent == folder else f"$ORIGIN/{folder.name}", "libommat" in copy.name
        )
    return [library.path for library in libraries.values()]


def glibc_needed(files: Iterable[Path]) -> int:
    """The X of manylinux_2_X."""
    newest = OLDEST_GLIBC
    for file in files:
        needed = Binary.read(file).versions_needed
        for version in (version for name in needed if matches(name, SYSTEM) for version in needed[name]):
            if found := re.match(r"GLIBC_2\.(\d+)", version):
                newest = max(newest, int(found[1]))
            elif is_too_new(version):
                sys.exit(f"wheel: {file.name} needs {version} of libgcc_s, which manylinux does not promise")
    return newest
