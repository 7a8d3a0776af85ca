"""Gives the wheels private copies of the environment's libraries, without those that ommat never calls.

A process holds one library of each name, and binds a symbol to its first definition in any library that was loaded
globally, as PyTorch's and Ray's are. So both the files and their symbols get names of our own.
"""

import fnmatch
import os
import re
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

import elf
from elf import Binary, Symbol

ENVIRONMENT = Path(os.environ["CONDA_PREFIX"])

# What manylinux promises. There must be one unwinder in a process, so libgcc_s is the system's too.
SYSTEM = "ld-linux* libc.so* libdl.so* libgcc_s.so* libm.so* libpthread.so* libresolv.so* librt.so* libutil.so*"
NEWEST_GCC_SYMBOLS = 7
OLDEST_GLIBC = 28

# Each library's links to others that are reached only by features which ommat does not use.
LEFT_OUT = {
    # Remote file systems, ORC and tracing: ommat hands Arrow the bytes of Parquet files.
    "libarrow.so*": "libabsl* libaws* libazure* libgoogle* libopentelemetry* liborc* libprotobuf*",
    # ommat decodes a fixed list of codecs on the CPU, and encodes with OpenH264 and libaom.
    "libavcodec.so*": "libcairo* libglib* libgobject* libjxl* libmp3lame* librsvg* libSvtAv1* libva.* libvorbis* "
    "libvpl* libvpx* libwebp*",
    "libavformat.so*": "libxml2*",  # DASH and IMF, which are not on the list of containers
    "libavutil.so*": "libdrm* libva* libvpl* libX11*",
    "libswscale.so*": "libshaderc*",
    "libavif.so*": "librav1e* libSvtAv1*",  # encoders
    "libarchive.so*": "libxml2*",  # xar
    # Only to print half floats, with a function newer than manylinux's. The stand-in passes the older ones on.
    "libhwy.so*": "libgcc_s*",
    "libpsl.so*": "libicu*",  # for libcurl's cookies, which are off
}
# FFmpeg asks these about the VP9 encoder when it first lists its codecs, and zero is a valid answer.
RETURN_ZERO = ("vpx_codec_vp9_cx", "vpx_codec_get_caps")
# These variables would make Arrow start tracing.
UNREAD_VARIABLES = (b"ARROW_TRACING_BACKEND\0", b"ARROW_LOGGING_BACKEND\0")

# Under the LGPL. Their C functions keep their names, so that a user may put another build in their place.
REPLACEABLE = "libavcodec.* libavformat.* libavutil.* libde265.* libheif.* libiconv.* libkeyutils.* libsw*"

STAND_IN = "libommat-absent.so"
STAND_IN_SOURCE = r"""
#include <stdio.h>
#include <stdlib.h>
static void absent(const char* name) {
  fprintf(stderr, "ommat: %s was called, which the wheel leaves out; report this, and use the conda package\n", name);
  abort();
}
"""


def matches(name: str, patterns: str) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns.split())


def is_left_out(user: str, needed: str) -> bool:
    return any(matches(user, pattern) and matches(needed, names) for pattern, names in LEFT_OUT.items())


def is_too_new(version: str) -> bool:
    found = re.match(r"GCC_(\d+)", version)
    return found is not None and int(found[1]) > NEWEST_GCC_SYMBOLS


def private_name(library: str) -> str:
    return library if library.startswith("libommat") else "libommat-" + library.removeprefix("lib")


def find_libraries(own: Iterable[Binary]) -> dict[str, Binary]:
    """All that `own` need and that are kept, by the names under which they are needed."""
    found: dict[str, Binary] = {}
    waiting = [("", binary) for binary in own]
    while waiting:
        user, binary = waiting.pop()
        for name in binary.needs:
            if name not in found and not matches(name, f"{SYSTEM} libommat*") and not is_left_out(user, name):
                found[name] = Binary.read((ENVIRONMENT / "lib" / name).resolve(strict=True))
                waiting.append((name, found[name]))
    return found


def build_stand_in(libraries: Mapping[str, Binary], output: Path) -> None:
    """The loader wants a definition of all that the kept libraries import from the others."""
    defined = {name for library in libraries.values() for name in library.defines}
    symbols: dict[str, Symbol] = {}
    versions: dict[str, list[str]] = defaultdict(list)
    for user, library in libraries.items():
        for needed in library.needs:
            if needed in libraries or not is_left_out(user, needed):
                continue
            offered = Binary.read(ENVIRONMENT / "lib" / needed).defines
            for version in library.versions_needed.get(needed, []):
                versions.setdefault(version, [])
            for wanted in library.imports:
                if matches(needed, SYSTEM) and not is_too_new(wanted.version):
                    continue
                if wanted.name in offered and wanted.name not in defined and wanted.name not in symbols:
                    symbols[wanted.name] = offered[wanted.name]
                    versions[wanted.version].append(f"{wanted.name};")

    source = STAND_IN_SOURCE
    for name, symbol in symbols.items():
        if symbol.kind in ("OBJECT", "TLS"):
            source += f"{'__thread ' * (symbol.kind == 'TLS')}_Alignas(16) char {name}[{max(symbol.size, 1)}];\n"
        elif name in RETURN_ZERO:
            source += f"long {name}(void) {{ return 0; }}\n"
        else:
            source += f'void {name}(void) {{ absent("{name}"); }}\n'
    script = "".join(f"{version} {{ {' '.join(names)} }};\n" for version, names in versions.items() if version)
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "absent.c").write_text(source)
        Path(scratch, "versions").write_text(script)
        flags = ["-shared", "-fPIC", "-O1", *([f"-Wl,--version-script={scratch}/versions"] if script else [])]
        elf.call(os.environ["CC"], *flags, f"{scratch}/absent.c", "-Wl,--no-as-needed", "-lgcc_s", "-o", output)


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
    content = path.read_bytes().replace(prefix, nowhere.ljust(len(prefix), b"/"))
    for variable in UNREAD_VARIABLES:
        content = content.replace(variable, b"=" * (len(variable) - 1) + b"\0")
    path.write_bytes(content)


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
