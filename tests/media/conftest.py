import subprocess
from dataclasses import dataclass

import numpy as np
import pytest
from PIL import Image

from .pictures import oracle
from .video_tool import Tool


@dataclass
class Outcome:
    format: str = ""
    frames: int = 0
    pixels: np.ndarray | None = None
    notices: str = ""
    error: str = ""
    refused_by_probe: bool = False


def read_outcome(path, line):
    first, *rest = line.split("\t")
    if first.startswith("refused"):
        assert rest[0].startswith(f"{path.name}: ") and "; " in rest[0], "an error names the file and the next step"
        return Outcome(error=rest[0], refused_by_probe=first == "refused-by-probe")
    width, height, frames = map(int, rest[:3])
    with Image.open(f"{path}.png") as image:
        assert (image.mode, image.size) == ("RGB", (width, height))
        return Outcome(first, frames, np.asarray(image), "; ".join(rest[3:]))


@pytest.fixture
def decode(build, tmp_path):
    """Gives an Outcome for each file's bytes. The files' names say nothing of their format."""

    def run(*files):
        paths = [tmp_path / f"picture-{index}" for index in range(len(files))]
        for path, data in zip(paths, files, strict=True):
            path.write_bytes(data)
        done = subprocess.run([build / "picture_tool", *paths], capture_output=True, text=True, timeout=120)
        assert (done.returncode, done.stderr) == (0, "")
        return [read_outcome(path, line) for path, line in zip(paths, done.stdout.splitlines(), strict=True)]

    return run


@pytest.fixture
def check(decode):
    """Asserts that each file decodes to its expected pixels, which are Pillow's unless given."""

    def run(*files, expected=None, tolerance=0):
        assert files
        outcomes = decode(*files)
        for index, (outcome, wanted) in enumerate(zip(outcomes, expected or map(oracle, files), strict=True)):
            assert outcome.error == ""
            assert outcome.pixels.shape == wanted.shape, f"file {index}"
            assert (np.maximum(outcome.pixels, wanted) - np.minimum(outcome.pixels, wanted)).max() <= tolerance, index
        return outcomes

    return run


@pytest.fixture(scope="session")
def tool(build):
    return Tool(build)


@pytest.fixture(scope="session")
def avif(build):
    """Encodes equally sized RGBA images without loss, as one picture, a grid's cells or frames."""

    def encode(*images, profile=b"", **options):
        options["profile"] = len(profile)
        arguments = [*images[0].size, *(part for option in options.items() for part in option)]
        pixels = b"".join(image.convert("RGBA").tobytes() for image in images)
        command = [build / "avif_writer", *map(str, arguments)]
        return subprocess.run(command, input=profile + pixels, stdout=subprocess.PIPE, check=True).stdout

    return encode
