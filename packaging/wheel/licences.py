"""Collects the licences of all that a wheel holds, and refuses any under the GPL."""

import json
import platform
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from elf import call
from left_out import ENVIRONMENT

# Packages whose code is compiled into ommat's own binaries.
COMPILED_IN = {"cli11", "eigen", "libboost-headers", "nanobind", "nlohmann_json", "rust", "tomlplusplus"}
LICENCE_FILE = re.compile(r"licen[cs]e|copying|copyright|notice", re.IGNORECASE)

INTRODUCTION = """\
This wheel holds the works below, whose licences are in the folders of their names.

The libraries in ommat/_libs are conda-forge's builds. They were stripped, their files and symbols were renamed, and
some of their links were removed, by packaging/wheel in ommat's source. For each one under the LGPL, the folder recipe/
gives the address and checksum of its source, and how it was built. To use another build of such a library, put it in
the place of the file: libavcodec.so.N, for example, in that of libommat-avcodec.so.N. FFmpeg was configured to
be under version 3 of the LGPL.

"""


@dataclass(frozen=True)
class Work:
    name: str
    version: str
    licence: str
    texts: dict[Path, Path]  # by their paths in the work's folder


def files_in(folder: Path, under: str = "") -> dict[Path, Path]:
    return {under / file.relative_to(folder): file for file in sorted(folder.rglob("*")) if file.is_file()}


def conda_packages(files: Iterable[Path]) -> Iterator[Work]:
    unowned = {str(file.relative_to(ENVIRONMENT)) for file in files}
    for record in sorted((ENVIRONMENT / "conda-meta").glob("*.json")):
        package = json.loads(record.read_text())
        if package["name"] not in COMPILED_IN and unowned.isdisjoint(package["files"]):
            continue
        unowned -= set(package["files"])
        info = Path(package["extracted_package_dir"], "info")
        if not info.is_dir():
            sys.exit(f"wheel: {info} is gone, with its licences; delete .env, so that its packages are fetched again")
        texts = files_in(info / "licenses")
        texts |= {Path(Path(name).name): ENVIRONMENT / name for name in package["files"] if "share/licenses/" in name}
        if "LGPL" in package["license"]:
            texts |= files_in(info / "recipe", "recipe")
        yield Work(package["name"], package["version"], package["license"], texts)
    if unowned:
        sys.exit(f"wheel: no package owns {sorted(unowned)}, so their licences are unknown; delete .env")


def crates(manifest: Path) -> Iterator[Work]:
    words = ["--locked", "--manifest-path", str(manifest)]
    linked = call("cargo", "tree", *words, "--edges=normal,no-proc-macro", "--prefix=none", "--format={p}")
    target = f"--filter-platform={platform.machine()}-unknown-linux-gnu"
    for crate in json.loads(call("cargo", "metadata", *words, target, "--format-version=1"))["packages"]:
        if crate["source"] and f"\n{crate['name']} v{crate['version']}" in linked:
            files = files_in(Path(crate["manifest_path"]).parent)
            texts = {name: file for name, file in files.items() if LICENCE_FILE.match(name.name)}
            yield Work(f"rust-{crate['name']}", crate["version"], crate["license"], texts)


def python_package(name: str) -> Work:
    package = metadata.distribution(name)
    files = [file for file in package.files or [] if file.parts[0].endswith(".dist-info") and "licenses" in file.parts]
    texts = {Path(*file.parts[2:]): Path(file.locate()) for file in files}
    return Work(name, package.version, package.metadata.get("License-Expression") or package.metadata["License"], texts)


def is_under_gpl(licence: str) -> bool:
    """Of an SPDX expression. One that offers another choice, or has GCC's exception for its runtime, is not."""
    choices = licence.split(" OR ") if " AND " not in licence else [licence]
    return all(re.search(r"(?<!L)GPL(?!\S* WITH GCC-exception)", choice) for choice in choices)


def write(works: Iterable[Work], folder: Path) -> None:
    index = INTRODUCTION
    for work in works:
        if is_under_gpl(work.licence):
            sys.exit(f"wheel: {work.name} is under {work.licence}; choose another build of it in environment.yml")
        if not work.texts and work.licence != "blessing":  # SQLite is in the public domain
            sys.exit(f"wheel: found no text of the licence of {work.name}, {work.licence}")
        index += f"{work.name} {work.version}: {work.licence}\n"
        for name, text in work.texts.items():
            copy = folder / f"{work.name}-{work.version}" / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(text, copy)
    (folder / "THIRD-PARTY.txt").write_text(index)
