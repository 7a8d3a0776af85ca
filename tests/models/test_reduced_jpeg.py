"""In `fast`, a large JPEG is decoded at a reduced scale. The oracle is Pillow's `draft`, then `resize` with a box."""

import hashlib
import subprocess

import numpy as np
import pytest
from PIL import Image, ImageOps

TILE = (42, 42)
LANCZOS = Image.Resampling.LANCZOS


@pytest.fixture
def prompt(build, tiny_model):
    def run(path, precision, detail="low"):
        arguments = [tiny_model("vision"), detail, f"precision={precision}", "role=user", f"picture={path}"]
        tokens, digests = subprocess.check_output([build / "prompt_tool", *arguments], text=True).splitlines()
        return tokens, digests.split()

    return run


def write_jpeg(folder, size, orientation=1, mode="RGB", **options):
    coarse = np.random.default_rng(size).integers(0, 256, (size[1] // 5, size[0] // 5, 3), np.uint8)
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(coarse).resize(size).convert(mode).save(folder / "a.jpg", exif=exif, **options)
    return folder / "a.jpg"


def digest(image):
    return hashlib.sha256(image.tobytes()).hexdigest()[:16]


def reduced(path, divisor, size):
    image = Image.open(path)
    # Turned like the picture, this shows on which sides the reduced pixels reach past it.
    inside = Image.new("1", [-(-side // divisor) * divisor for side in image.size])
    inside.paste(1, (0, 0, *image.size))
    inside.getexif()[0x0112] = image.getexif()[0x0112]
    box = [edge / divisor for edge in ImageOps.exif_transpose(inside).getbbox()]
    image.draft(None, (image.width // divisor, image.height // divisor))
    return ImageOps.exif_transpose(image).convert("RGB").resize(size, LANCZOS, box)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("size", "divisor"), [((401, 168), 2), ((335, 335), 2), ((337, 503), 4), ((1501, 1403), 8)])
def test_sizes_and_orientations(prompt, tmp_path, size, divisor, orientation):
    path = write_jpeg(tmp_path, size, orientation)
    assert prompt(path, "fast") == (prompt(path, "f32")[0], [digest(reduced(path, divisor, TILE))])


@pytest.mark.parametrize("options", [{"mode": "L"}, {"mode": "CMYK"}, {"progressive": True}, {"subsampling": 0}])
def test_kinds_of_jpeg(prompt, tmp_path, options):
    path = write_jpeg(tmp_path, (403, 350), **options)
    assert prompt(path, "fast")[1] == [digest(reduced(path, 4, TILE))]


def test_a_split_picture_keeps_its_layout(prompt, tmp_path):
    path = write_jpeg(tmp_path, (801, 599))
    canvas = reduced(path, 2, (168, 126))
    tiles = [canvas.crop((x, y, x + 42, y + 42)) for y in range(0, 126, 42) for x in range(0, 168, 42)]
    wanted = [digest(tile) for tile in (*tiles, canvas.resize(TILE, LANCZOS))]
    assert prompt(path, "fast", "high") == (prompt(path, "f32", "high")[0], wanted)


@pytest.mark.parametrize(("size", "precision"), [((800, 400), "f32"), ((334, 167), "fast")])
def test_f32_and_small_jpegs_keep_every_pixel(prompt, tmp_path, size, precision):
    path = write_jpeg(tmp_path, size)
    wanted = Image.open(path).resize((168, 84), LANCZOS).resize(TILE, LANCZOS)
    assert prompt(path, precision)[1] == [digest(wanted)]
