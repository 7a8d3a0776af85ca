"""Makes pictures, and says through Pillow what they should decode to."""

import io
import struct
import subprocess
import tempfile
import zlib
from pathlib import Path

import numpy as np
from icc_profiles import in_srgb
from PIL import Image, ImageOps

HEIC_FOLDER = Path(__file__).parent / "heic"


def noise(*shape, limit=256, dtype=np.uint8):
    return np.random.default_rng(shape).integers(0, limit, shape).astype(dtype)


def picture(mode="RGB", size=(53, 37)):
    """Noise, in which any misplaced pixel shows."""
    width, height = size
    if mode in ("P", "1", "F"):
        return picture("RGB", size).convert(mode)
    return Image.frombytes(mode, size, noise(height, width, Image.getmodebands(mode)).tobytes())


def saved(image, format, **options):
    out = io.BytesIO()
    image.save(out, format, **options)
    return out.getvalue()


def exif(orientation, endian="<"):
    block = Image.Exif()
    block.endian = endian
    block[0x10F] = "maker"
    block[0x112] = orientation
    return block.tobytes()


def on_white(image):
    white = Image.new("RGBA", image.size, "white")
    return np.asarray(Image.alpha_composite(white, image.convert("RGBA")).convert("RGB"))


def oracle(data):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    profile = image.info.get("icc_profile")
    if profile and b"sRGB" not in profile and profile[64:66] == b"\0\0":  # libpng drops one with an invalid intent
        image = in_srgb(image, profile)
    if image.mode.startswith("I;16"):  # Pillow would clip these; keep the high byte, as it does for colour
        samples = np.asarray(image)
        alpha = np.where(samples == image.info.get("transparency", -1), 0, 255)
        image = Image.fromarray(np.dstack([samples >> 8, alpha]).astype(np.uint8))
    return on_white(image)


def png_chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png(size, bits, colour_type, rows, interlaced=False, before=b"", after=b""):
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", *size, bits, colour_type, 0, 0, interlaced))
    pixels = png_chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row for row in rows)))
    return b"\x89PNG\r\n\x1a\n" + header + before + pixels + after + png_chunk(b"IEND", b"")


def bmp(size, bits, pixels, compression=0, palette=b"", masks=(), header_bytes=40):
    if header_bytes == 12:
        header = struct.pack("<IHHHH", 12, *size, 1, bits)
    else:
        fields = (header_bytes, *size, 1, bits, compression, len(pixels), 0, 0, len(palette) // 4, 0, *masks)
        header = struct.pack(f"<IiiHH{6 + len(masks)}I", *fields).ljust(header_bytes, b"\0")
    offset = 14 + len(header) + len(palette)
    return b"BM" + struct.pack("<III", offset + len(pixels), 0, offset) + header + palette + pixels


def tiff(samples, photometric, tags=None, order="<", planar=False, tile=None):
    """An uncompressed TIFF of a (height, width, samples) array, with its directory first."""
    height, width, count = samples.shape
    samples = samples.astype(samples.dtype.newbyteorder(order))
    blocks = [samples[..., i : i + 1] for i in range(count)] if planar else [samples]
    if tile:
        planes = [np.pad(plane, [(0, -height % tile), (0, -width % tile), (0, 0)]) for plane in blocks]
        corners = [(y, x) for y in range(0, height, tile) for x in range(0, width, tile)]
        blocks = [plane[y : y + tile, x : x + tile] for plane in planes for y, x in corners]
    offsets_tag, counts_tag = (324, 325) if tile else (273, 279)
    fields = {256: [width], 257: [height], 258: [samples.itemsize * 8] * count, 259: [1], 262: [photometric]}
    fields |= {277: [count], 284: [1 + planar], counts_tag: [block.nbytes for block in blocks]}
    fields |= {322: [tile], 323: [tile]} if tile else {278: [height]}
    fields |= {offsets_tag: [0] * len(blocks)} | (tags or {})

    arrays_at = 14 + 12 * len(fields)
    pixels_at = arrays_at + sum(4 * len(values) for values in fields.values() if len(values) > 1)
    fields[offsets_tag] = [pixels_at + i * blocks[0].nbytes for i in range(len(blocks))]
    entries = arrays = b""
    for tag, values in sorted(fields.items()):
        value = values[0] if len(values) == 1 else arrays_at + len(arrays)
        entries += struct.pack(f"{order}HHII", tag, 4, len(values), value)
        if len(values) > 1:
            arrays += struct.pack(f"{order}{len(values)}I", *values)
    head = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HIH", 42, 8, len(fields))
    return head + entries + bytes(4) + arrays + b"".join(block.tobytes() for block in blocks)


def jxl(png, *options):
    """Lossless, unless the options give a distance."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["ffmpeg", "-v", "error", "-i", "-", "-distance", "0", "-effort", "2", *options, f"{folder}/a.jxl"]
        subprocess.run(command, input=png, check=True)
        return Path(folder, "a.jxl").read_bytes()


def deep_png(samples, **chunks):
    """Of a (height, width, channels) array of 16-bit samples."""
    height, width, channels = samples.shape
    rows = [row.tobytes() for row in samples.astype(">u2")]
    before = b"".join(png_chunk(kind.encode(), body) for kind, body in chunks.items())
    return png((width, height), 16, {1: 0, 2: 4, 3: 2, 4: 6}[channels], rows, before=before)


def patched(data, marker, distance, replacement):
    """Overwrites the bytes that lie `distance` after the start of the first `marker`."""
    start = data.index(marker) + distance
    return data[:start] + replacement + data[start + len(replacement) :]
