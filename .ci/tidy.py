"""Runs clang-tidy on each unit of a build, or on those whose path holds one of the words: tidy.py [WORD...]

Most of clang-tidy's time would go to parsing the same libraries for every unit, so those are precompiled. It reports
nothing in their headers anyway, and the project's own files are all parsed and checked as usual.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

BUILD = Path(__file__).resolve().parent.parent / "build"
LIBRARIES = Path(__file__).resolve().with_name("libraries.h")
UNITS_WORTH_PRECOMPILING = 3
# GCC's own flags, and those that only change the machine code. Without them, units can share a precompiled header.
NEEDLESS_FLAGS = re.compile(
    r" (-Winvalid-pch|-include \S*cmake_pch\.hxx|--param=\S+|-O\d|-fPI[CE]|-fvisibility=\w+|-f\w+-sections"
    r"|-fno-(math-errno|stack-protector))"
)


class Settings(NamedTuple):
    """What a precompiled header must share with the units that use it."""

    compiler: Path
    flags: tuple[str, ...]


def settings_of(command: str) -> Settings:
    compiler, *words = shlex.split(NEEDLESS_FLAGS.sub("", command))
    flags = [word for word in words if word.startswith(("-std=", "-f", "-m", "-pthread", "-DNDEBUG", "-DGTEST_"))]
    if "vector_headers" in command:
        flags.append("-DWITH_INTRINSICS")
    return Settings(Path(compiler), tuple(flags))


def precompile(settings: Settings, output: Path) -> None:
    # As clang-tidy does, this takes the standard library from beside the build's compiler.
    folder, target = settings.compiler.parent, settings.compiler.name.rpartition("-")[0]
    command = ["clang++", "--no-default-config", "-ccc-install-dir", str(folder), f"--target={target}", "-w"]
    command += [*settings.flags, "-isystem", str(folder.parent / "include"), "-fpch-instantiate-templates"]
    # Some checks walk the whole unit, which is smaller without the libraries' unused templates.
    command += ["-fdelayed-template-parsing"]
    subprocess.run([*command, "-x", "c++-header", LIBRARIES, "-o", output], check=True)


def is_clean(file: str, database: str, precompiled: Path | None) -> bool:
    command = ["clang-tidy", "-p", database, "--quiet", file]
    if precompiled:
        command += ["--extra-arg=-include-pch", f"--extra-arg={precompiled}"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(done.stdout, end="", flush=True)
    return done.returncode == 0


def main() -> int:
    words = sys.argv[1:] or [""]
    groups: dict[Settings, list[str]] = defaultdict(list)
    commands = (BUILD / "compile_commands.json").read_text()
    for unit in json.loads(commands):
        if "nanobind-static" not in unit["file"] and any(word in unit["file"] for word in words):
            groups[settings_of(unit["command"])].append(unit["file"])
    if not groups:
        sys.exit("tidy.py: no unit's path holds any of those words")

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        Path(scratch, "compile_commands.json").write_text(NEEDLESS_FLAGS.sub("", commands))
        checks = []
        for number, (settings, files) in enumerate(groups.items()):
            precompiled = Path(scratch, f"{number}.pch") if len(files) >= UNITS_WORTH_PRECOMPILING else None
            if precompiled:
                precompile(settings, precompiled)
            checks += [pool.submit(is_clean, file, scratch, precompiled) for file in files]
        return 0 if all(check.result() for check in checks) else 1


if __name__ == "__main__":
    sys.exit(main())
