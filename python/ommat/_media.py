"""Turns what Python holds as a picture, a video or a sound into a file's bytes, its location or pixels."""

import io
import os
import sys
from typing import IO, TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np
from numpy.typing import ArrayLike

from ommat import _checks, _core
from ommat.errors import BadInputError

if TYPE_CHECKING:
    from PIL import Image

File: TypeAlias = _checks.Location | bytes | bytearray | memoryview | IO[bytes]
Picture: TypeAlias = Union[File, ArrayLike, "Image.Image"]

# The name for errors; whether the bytes are content and not a location; the bytes; and, if they are RGB pixels and not
# a file, the width and the height.
Given: TypeAlias = tuple[str, bool, bytes, tuple[int, int] | None]


def given(name: str, value: Any) -> list[Given]:
    """`value` is None, one file or picture, or a list of them."""
    if isinstance(value, list | tuple):
        return [one(f"{name}[{place}]", item) for place, item in enumerate(value)]
    return [] if value is None else [one(name, value)]


def one(name: str, value: Any) -> Given:
    if isinstance(value, str | os.PathLike):
        return name, False, _checks.location(name, value), None
    if hasattr(value, "read"):
        value = value.read()
    if isinstance(value, bytes | bytearray | memoryview):
        return name, True, bytes(value), None
    if (pillow := sys.modules.get("PIL.Image")) and isinstance(value, pillow.Image):
        return _pixels(name, _rgb_of_pillow(name, value))
    if hasattr(value, "__array__"):
        return _pixels(name, _rgb_of_array(name, np.asarray(value)))
    raise _checks.wrong(name, value, "a path, a URL, a file's bytes, an array or a PIL image")


def _pixels(name: str, rgb: Any) -> Given:
    height, width = rgb.shape[:2]
    return name, True, np.broadcast_to(rgb, (height, width, 3)).tobytes(), (width, height)


def _as_shown(name: str, file: bytes) -> Any:
    """Pixels that need scaling or a colour profile go through the readers of files, so that both follow one rule."""
    pixels, (width, height) = _core.shown_pixels(name, file)
    return np.frombuffer(pixels, np.uint8).reshape(height, width, 3)


def _rgb_of_pillow(name: str, image: "Image.Image") -> Any:
    """Upright, in 8-bit sRGB and on white, as a picture file would be."""
    from PIL import Image, ImageOps

    image = ImageOps.exif_transpose(image)
    if 0 in image.size:
        return np.zeros((image.height, image.width, 3), np.uint8)
    profile = image.info.get("icc_profile")
    is_deep = image.mode in ("I", "F") or image.mode.startswith("I;16")  # Pillow's own conversion would clip these
    if is_deep or profile:
        samples = np.asarray(image) if is_deep else None
        if samples is not None:
            fits = image.mode != "F" and samples.min() >= 0 and samples.max() <= 65535
            plain = Image.fromarray(samples.astype(np.uint16) if fits else samples)
        elif image.has_transparency_data:
            plain = image.convert("LA" if image.mode in ("L", "LA") else "RGBA")
        else:
            plain = image.convert(image.mode if image.mode in ("L", "CMYK") else "RGB")
        plain.save(file := io.BytesIO(), "TIFF", icc_profile=profile, compression="raw")
        rgb = _as_shown(name, file.getvalue())
        return rgb if samples is None else np.where((samples == image.info.get("transparency"))[..., None], 255, rgb)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image.convert("RGB"))


def _rgb_of_array(name: str, array: Any) -> Any:
    channels = (1, 3, 4)
    pixels = array[..., None] if array.ndim == 2 else array
    if pixels.ndim == 3 and pixels.shape[2] not in channels and pixels.shape[0] in channels:
        pixels = pixels.transpose(1, 2, 0)
    if pixels.ndim != 3 or pixels.shape[2] not in channels or pixels.size == 0:
        raise BadInputError(
            f"{name} has the shape {array.shape}; give one picture of 1, 3 or 4 channels, which come first or last"
        )

    if pixels.dtype == np.uint16:
        height, width, count = pixels.shape
        header = f"P7\nWIDTH {width}\nHEIGHT {height}\nDEPTH {count}\nMAXVAL 65535\nENDHDR\n"
        return _as_shown(name, header.encode() + pixels.astype(">u2").tobytes())
    if pixels.dtype.kind in "fb" and ((pixels >= 0) & (pixels <= 1)).all():
        pixels = np.rint(pixels * 255).astype(np.uint8)
    if pixels.dtype != np.uint8:
        raise BadInputError(f"{name} holds {array.dtype} values; give uint8, uint16, or floats from 0 to 1")

    if pixels.shape[2] == 4:
        pixels = np.rint(255 - (255 - pixels[..., :3]) * (pixels[..., 3:] / 255)).astype(np.uint8)
    return pixels
