"""The last step of ./run wheel: packs the binaries of targets.cmake into wheels, in the folder that is its argument."""

import base64
import hashlib
import os
import platform
import shutil
import sys
import tempfile
import tomllib
import zipfile
from collections.abc import Mapping
from pathlib import Path

import libraries
import licences
from elf import call
from left_out import ENVIRONMENT

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
BUILD = Path(os.environ["OMMAT_BUILD_DIR"])
MAX_WHEEL_BYTES = 100_000_000  # PyPI's limit
PDFIUM = "pypdfium2"  # a build from source depends on this package, and a wheel holds its library

# Each module that is built, with its wheel's tags and its name there.
MODULES = {
    "_core_310.so": ("cp310-cp310", f"_core.cpython-310-{platform.machine()}-linux-gnu.so"),
    "_core_311.so": ("cp311-cp311", f"_core.cpython-311-{platform.machine()}-linux-gnu.so"),
    "_core_312.so": ("cp312-abi3", "_core.abi3.so"),
}


def core_metadata(version: str, licence_files: list[Path]) -> str:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = ["Metadata-Version: 2.4", "Name: ommat", f"Version: {version}", f"Summary: {project['description']}"]
    lines += [f"License-Expression: {project['license']}", *(f"License-File: {file}" for file in licence_files)]
    lines += [f"Requires-Python: {project['requires-python']}", "Description-Content-Type: text/markdown"]
    lines += [f"Requires-Dist: {need}" for need in project["dependencies"] if not need.startswith(PDFIUM)]
    for extra, needs in project["optional-dependencies"].items():
        lines += [f"Provides-Extra: {extra}", *(f'Requires-Dist: {need}; extra == "{extra}"' for need in needs)]
    return "\n".join([*lines, "", (ROOT / project["readme"]).read_text()])


def lay_out_package(package: Path) -> list[licences.Work]:
    """With the module of every Python. Gives the others' works that it holds."""
    shutil.copytree(ROOT / "python/ommat", package, ignore=shutil.ignore_patterns("__pycache__"))
    private = package / "_libs"
    private.mkdir()
    own = {private / name: BUILD / "wheel" / name for name in ("ommat", "libommat.so")}
    own[private / "ommat-pdf"] = BUILD / "ommat-pdf"
    own |= {package / name: BUILD / "wheel" / name for name in MODULES}
    bundled = libraries.bundle(own, private)
    shutil.copy(BUILD / "libpdfium.so", private)  # only the renderer's own process loads it
    (private / "libpdfium.so").chmod(0o755)
    for name in ("dicom.dic", "private.dic"):
        [dictionary] = ENVIRONMENT.glob(f"share/dcmtk*/{name}")
        shutil.copyfile(dictionary, private / name)
    crates = licences.crates(ROOT / "src/text/rust/Cargo.toml")
    return [*licences.conda_packages(bundled), licences.python_package(PDFIUM), *crates]


def add_files(archive: Path, files: Mapping[Path, Path]) -> str:
    """Gives their lines of the RECORD."""
    record = ""
    with zipfile.ZipFile(archive, "a", zipfile.ZIP_DEFLATED, strict_timestamps=False) as wheel:
        for name, file in files.items():
            wheel.write(file, name)
            digest = base64.urlsafe_b64encode(hashlib.sha256(file.read_bytes()).digest()).decode().rstrip("=")
            record += f"{name},sha256={digest},{file.stat().st_size}\n"
    return record


def build_wheels(scratch: Path, output: Path) -> None:
    version = call(BUILD / "ommat", "--version").split()[1]
    tree, info = scratch / "tree", Path(f"ommat-{version}.dist-info")
    licences.write(lay_out_package(tree / "ommat"), tree / info / "licenses")
    shutil.copyfile(ROOT / "LICENSE", tree / info / "licenses/LICENSE")
    shutil.copyfile(HERE / "_ommat_command.py", tree / "_ommat_command.py")
    (tree / info / "entry_points.txt").write_text("[console_scripts]\nommat = _ommat_command:main\n")
    (tree / info / "METADATA").write_text(core_metadata(version, list(licences.files_in(tree / info / "licenses"))))

    files = licences.files_in(tree)
    binaries = [file for name, file in files.items() if name.parts[0] == "ommat" and os.access(file, os.X_OK)]
    system = f"manylinux_2_{libraries.glibc_needed(binaries)}_{platform.machine()}"
    # What the wheels share is compressed once.
    record = add_files(scratch / "shared.zip", {name: file for name, file in files.items() if name.name not in MODULES})
    output.mkdir(parents=True, exist_ok=True)
    for built, (python, module) in MODULES.items():
        wheel = Path(shutil.copyfile(scratch / "shared.zip", scratch / f"ommat-{version}-{python}-{system}.whl"))
        tags = f"Wheel-Version: 1.0\nGenerator: ommat\nRoot-Is-Purelib: false\nTag: {python}-{system}\n"
        (scratch / "WHEEL").write_text(tags)
        own = add_files(wheel, {Path("ommat", module): tree / "ommat" / built, info / "WHEEL": scratch / "WHEEL"})
        (scratch / "RECORD").write_text(f"{record}{own}{info}/RECORD,,\n")
        add_files(wheel, {info / "RECORD": scratch / "RECORD"})
        if (size := wheel.stat().st_size) > MAX_WHEEL_BYTES:
            sys.exit(f"wheel: {wheel.name} has {size:,} bytes, over {MAX_WHEEL_BYTES:,}; see LEFT_OUT in left_out.py")
        print(shutil.move(wheel, output / wheel.name), f"({size / 1e6:.0f} MB)")


if __name__ == "__main__":
    os.umask(0o022)
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        build_wheels(Path(folder), Path(sys.argv[1]))
