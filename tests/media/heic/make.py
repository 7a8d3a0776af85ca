"""Draws the HEIC files in this folder, each with a PNG of what pillow-heif reads back from it.

The environment has no HEVC encoder, so run this in one that has `pip install pillow-heif numpy`.
"""

from pathlib import Path

import numpy as np
import pillow_heif
from PIL import Image

FOLDER = Path(__file__).parent


def drawing(width=40, height=24):
    y, x = np.mgrid[:height, :width]
    corner = (x < width // 3) & (y < height // 3)
    return np.dstack([x * 255 // width, y * 255 // height, corner * 200, 255 - x * 255 // width]).astype(np.uint8)


def save(name, image, **options):
    path = FOLDER / f"{name}.heic"
    image.save(path, quality=80, chroma=444, **options)
    Image.open(path).save(path.with_suffix(".png"), optimize=True, exif=b"")


def save_deep(bits):
    pillow_heif.options.SAVE_HDR_TO_12_BIT = bits == 12
    pixels = drawing().astype(np.uint16) * 257
    save(f"alpha-{bits}-bit", pillow_heif.from_bytes("RGBA;16", (40, 24), pixels.tobytes()))


def main():
    pillow_heif.register_heif_opener()
    rgba = Image.fromarray(drawing())
    rgb = rgba.convert("RGB")
    save("alpha", rgba)
    save("grey", rgb.convert("L"))
    save("two-images", rgb, save_all=True, append_images=[rgb.rotate(180)], primary_index=1)
    save("grid", Image.fromarray(drawing(100, 70)).convert("RGB"), tile_size=64)
    save_deep(10)
    save_deep(12)
    for orientation in (2, 6, 7):
        exif = Image.Exif()
        exif[0x112] = orientation
        save(f"orientation-{orientation}", rgb, exif=exif.tobytes())


if __name__ == "__main__":
    main()
