"""Reads and edits programs and shared libraries, with the environment's binutils and patchelf."""

import os
import re
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

# Size, kind, binding, section, name and version, in a line of readelf's.
_SYMBOL = re.compile(r"^ *\d+: \w+ +(\w+) (\w+) +(\w+) +\w+ (?:\[.*\])? *(\w+) ([^@\s]+)(?:@+(\S+))?", re.MULTILINE)


def call(*words: str | Path) -> str:
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True, env=os.environ | {"LC_ALL": "C"}).stdout


def tool(name: str) -> str:
    return os.environ["CC"].removesuffix("gcc") + name


@dataclass(frozen=True)
class Symbol:
    name: str
    version: str
    kind: str  # FUNC, OBJECT, TLS...
    size: int
    is_weak: bool


@dataclass(frozen=True)
class Binary:
    path: Path
    needs: list[str]
    defines: dict[str, Symbol]
    imports: list[Symbol]
    versions_needed: dict[str, list[str]]  # by library

    @classmethod
    def read(cls, path: Path) -> "Binary":
        text = call(tool("readelf"), "--wide", "--dynamic", "--dyn-syms", "--version-info", path)
        defines, imports = {}, []
        for size, kind, binding, section, name, version in _SYMBOL.findall(text):
            symbol = Symbol(name, version, kind, int(size, 0), binding == "WEAK")
            if section == "UND":
                imports.append(symbol)
            elif section != "ABS" and binding != "LOCAL":
                defines[name] = symbol
        needs = re.findall(r"\(NEEDED\) .*\[(.+)\]", text)
        parts = text.split(" File: ")[1:]
        versions = {part.split()[0]: re.findall(r"Name: (\S+) +Flags", part) for part in parts}
        return cls(path, needs, defines, imports, versions)


def rename_symbols(path: Path, names: Mapping[str, str]) -> None:
    with tempfile.NamedTemporaryFile("w") as table:
        table.writelines(f"{old} {new}\n" for old, new in names.items())
        table.flush()
        call("patchelf", "--rename-dynamic-symbols", table.name, path)


def replace_needs(path: Path, libraries: Mapping[str, str]) -> None:
    if libraries:
        call("patchelf", *(word for names in libraries.items() for word in ("--replace-needed", *names)), path)


def relink(path: Path, libraries: Mapping[str, str], search_path: str, is_library: bool) -> None:
    replace_needs(path, libraries)
    call("patchelf", "--set-rpath", search_path, *(["--set-soname", path.name] if is_library else []), path)
