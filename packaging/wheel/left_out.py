"""The environment's libraries that ommat never calls, and the small library that stands in for them."""

import fnmatch
import os
import re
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

STAND_IN = "libommat-absent.so"
STAND_IN_SOURCE = r"""
#include <stdio.h>
#include <stdlib.h>
static void absent(const char* name) {
  fprintf(stderr, "ommat: %s was called, which this build leaves out; report this, and use the conda package\n", name);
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


def without_tracing(content: bytes) -> bytes:
    for variable in UNREAD_VARIABLES:
        content = content.replace(variable, b"=" * (len(variable) - 1) + b"\0")
    return content
