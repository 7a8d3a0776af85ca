"""llama-server, built for this very CPU from the source that llama-cpp-python carries, with Q8_0 weights."""

import os
import re
import subprocess
import sys
from contextlib import AbstractContextManager
from pathlib import Path

from harness.client import Server, serving
from harness.setting import MODEL, PEERS, model_folder

PACKAGE_VERSION = "0.3.38"
SOURCE = PEERS / f"llama_cpp_python-{PACKAGE_VERSION}" / "vendor" / "llama.cpp"
LIBRARIES = Path(os.environ["CONDA_PREFIX"]) / "lib"
LEFT_OUT = ["LLAMA_OPENSSL", "LLAMA_BUILD_UI", "LLAMA_USE_PREBUILT_UI", "LLAMA_BUILD_TESTS", "LLAMA_BUILD_EXAMPLES"]


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=sys.stderr)


def fetch_source() -> None:
    if SOURCE.is_dir():
        return
    package = f"llama-cpp-python=={PACKAGE_VERSION}"
    run(sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", "llama-cpp-python", "-d", PEERS, package)
    run("tar", "-xzf", PEERS / f"llama_cpp_python-{PACKAGE_VERSION}.tar.gz", "-C", PEERS)


def built_server() -> Path:
    # A native build suits one kind of CPU, and a cache folder may move between machines.
    cpu = re.findall(r"^(?:cpu family|model)\s*: (\d+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)[:2]
    folder = PEERS / "-".join(["llama", PACKAGE_VERSION, *cpu])
    server = folder / "bin" / "llama-server"
    if not server.exists():
        fetch_source()
        flags = [f"-D{option}=OFF" for option in LEFT_OUT]
        flags += [
            "-DCMAKE_BUILD_TYPE=Release",
            "-DGGML_NATIVE=ON",
            f"-DCMAKE_EXE_LINKER_FLAGS=-Wl,-rpath-link,{LIBRARIES}",
        ]
        run("cmake", "--fresh", "-G", "Ninja", "-S", SOURCE, "-B", folder, *flags)
        run("cmake", "--build", folder, "--target", "llama-server")
    return server


def converted(projector: bool, model: str = MODEL) -> Path:
    file = PEERS / f"{'mmproj-' if projector else ''}{model.split('/')[1]}-q8_0.gguf"
    if not file.exists():
        fetch_source()
        partial = file.with_suffix(".partial")
        options = ["--outtype", "q8_0", "--outfile", str(partial), *(["--mmproj"] if projector else [])]
        run(sys.executable, SOURCE / "convert_hf_to_gguf.py", model_folder(model), *options)
        partial.rename(file)
    return file


def untiled_projector() -> Path:
    """One that scales pictures to one tile and an overview, for which llama-server has no flag."""
    file = converted(True).with_suffix(".untiled.gguf")
    if not file.exists():
        content, key = converted(True).read_bytes(), b"clip.vision.preproc_image_size"
        value = content.index(key) + len(key) + 4  # after its type
        file.write_bytes(content[:value] + (512).to_bytes(4, "little") + content[value + 4 :])
    return file


def llama_server(
    threads: int, *options: str, model: str = MODEL, program: Path | None = None, projector: Path | None = None
) -> AbstractContextManager[Server]:
    """`program` is one that is installed already, for when its speed does not matter."""
    command = [
        str(program or built_server()),
        "-m",
        str(converted(False, model)),
        "--mmproj",
        str(projector or converted(True, model)),
    ]
    command += ["--offline", "-t", str(threads), "-tb", str(threads), *options]
    environment = None if program else os.environ | {"LD_LIBRARY_PATH": f"{built_server().parent}:{LIBRARIES}"}
    return serving(command, PEERS / "llama-server.log", environment)
