"""Bad input is refused with its cause, and never crashes or prints."""

import random
import struct

import numpy as np
import pytest
from PIL import Image

from .pictures import HEIC_FOLDER, bmp, exif, jxl, noise, patched, picture, png, saved, tiff

SIZE = (35, 21)


@pytest.fixture(scope="module")
def valid(avif):
    rgb, rgba = picture("RGB", SIZE), picture("RGBA", SIZE)
    animated = {"save_all": True, "append_images": [rgb.rotate(180)]}
    return {
        "jpeg": saved(rgb, "JPEG", exif=exif(6)),
        "jpeg-progressive": saved(rgb, "JPEG", progressive=True),
        "jpeg-restarts": saved(picture("CMYK", SIZE), "JPEG", restart_marker_blocks=1),
        "png": saved(rgba, "PNG", exif=exif(6)),
        "webp": saved(rgb, "WEBP"),
        "webp-alpha": saved(rgba, "WEBP", exif=exif(6)),
        "webp-animated": saved(rgb, "WEBP", lossless=True, **animated),
        "gif": saved(rgb, "GIF", transparency=1, **animated),
        "tiff": tiff(noise(21, 35, 4), 2, {338: [2]}, planar=True, tile=16),
        "tiff-strip": tiff(noise(21, 35, 3), 2),
        "tiff-palette": saved(picture("P", SIZE), "TIFF", compression="tiff_lzw"),
        "tiff-jpeg": saved(picture("YCbCr", SIZE), "TIFF", compression="jpeg"),
        "tiff-ycbcr": saved(picture("YCbCr", SIZE), "TIFF", compression="tiff_lzw"),
        "bmp": saved(picture("P", SIZE), "BMP"),
        "bmp-fields": bmp((8, 8), 16, noise(128).tobytes(), 3, masks=(0xF800, 0x7E0, 0x1F)),
        "bmp-runs": bmp((8, 40), 8, bytes([4, 1, 0, 4, 1, 2, 3, 0, 0, 0] * 40), 1, noise(4, 4).tobytes()),
        "jxl": jxl(saved(rgba, "PNG")),
        "ppm": saved(rgb, "PPM"),
        "avif": avif(rgba, turns=1),
        "heic": (HEIC_FOLDER / "alpha.heic").read_bytes(),
        "heic-grid": (HEIC_FOLDER / "grid.heic").read_bytes(),
    }


def test_truncated_files(decode, valid):
    for kind, data in valid.items():
        # The last few bytes may be only an end marker.
        lengths = [*range(12, 60, 5), *random.Random(kind).sample(range(12, len(data) - 12), 40)]
        whole, *outcomes = decode(data, *(data[:length] for length in lengths))
        assert whole.error == "", kind
        for length, outcome in zip(lengths, outcomes, strict=True):
            assert "is truncated" in outcome.error, (kind, length)


def test_jpeg_that_stops_short(decode, valid):
    progressive = valid["jpeg-progressive"]
    without_last_scan = progressive[: progressive.rindex(b"\xff\xc4")]
    for outcome in decode(without_last_scan, valid["jpeg"][:-100] + b"\xff\xd9"):
        assert "is truncated" in outcome.error


def test_zero_filled_files(decode, avif):
    """An unfinished download has zeros at its end, or wherever a piece did not come."""
    smooth = picture("RGB", (8, 6)).resize((160, 120), Image.Resampling.BICUBIC)
    photo = Image.blend(smooth, picture("RGB", smooth.size), 0.2)
    jpeg_options = [{}, {"optimize": True}, {"progressive": True}, {"restart_marker_rows": 1}]
    files = {f"jpeg {options}": saved(photo, "JPEG", quality=95, **options) for options in jpeg_options}
    files |= {format: saved(photo, format) for format in ("PNG", "GIF")}
    files |= {f"webp {lossless}": saved(photo, "WEBP", quality=95, lossless=lossless) for lossless in (False, True)}
    files |= {"avif": avif(photo), "heic": (HEIC_FOLDER / "grid.heic").read_bytes()}
    files |= {f"jxl {distance}": jxl(files["PNG"], "-distance", distance) for distance in "01"}
    for method in ("tiff_lzw", "tiff_adobe_deflate", "packbits", "group4", "jpeg"):
        files[method] = saved(photo.convert("1" if method == "group4" else "RGB"), "TIFF", compression=method)
    for kind, data in files.items():
        tails = [data[: int(len(data) * kept)].ljust(len(data), b"\0") for kept in (0.4, 0.5, 0.7, 0.9, 0.97)]
        holes = [data[:at] + bytes(512) + data[at + 512 :] for at in (len(data) // 2, len(data) * 2 // 3)]
        whole, padded, *damaged = decode(data, data + bytes(600), *tails, *holes)
        assert (whole.error, padded.error) == ("", ""), kind
        for index, outcome in enumerate(damaged):
            assert "damaged" in outcome.error or "truncated" in outcome.error, (kind, index)
    runs = bytes([4, 1, 0, 4, 1, 2, 3, 0, 0, 0] * 20) + bytes(200)
    assert "only zeros" in decode(bmp((8, 40), 8, runs, 1, noise(4, 4).tobytes()))[0].error


def test_flat_pictures_whose_data_is_mostly_zeros_are_whole(check, decode, avif):
    flat = Image.new("RGB", (640, 640), (128, 128, 128))
    half = flat.copy()
    half.paste(picture())
    kinds = [("JPEG", {"optimize": True}), ("JPEG", {"progressive": True}), ("WEBP", {"lossless": True})]
    kinds += [("WEBP", {}), ("TIFF", {"compression": "packbits"}), ("TIFF", {"compression": "tiff_lzw"})]
    files = [saved(image, format, **options) for image in (flat, half) for format, options in kinds]
    assert bytes(512) in files[0]
    camera = saved(picture(), "JPEG")
    check(*files, camera[:-2] + bytes(300) + camera[-2:], camera[:-2] + b"a few stray bytes" + camera[-2:])
    assert decode(avif(flat))[0].error == ""


def test_a_raw_file_is_never_its_preview(decode):
    preview = noise(24, 32, 3)
    canon = tiff(preview, 2)
    canon = canon[:4] + struct.pack("<I", len(canon)) + b"CR\2\0" + canon[12:] + canon[8:200]
    files = [tiff(preview, 2, tags) for tags in ({50706: [1]}, {254: [1], 330: [8]})]
    files += [tiff(preview[..., :1], 32803), canon]
    files += [start + bytes(60) for start in (b"IIRO", b"IIU\0", b"FUJIFILMCCD-RAW", b"\0\0\0\x18ftypcrx ")]
    for outcome in decode(*files):
        assert "a camera's raw file" in outcome.error and outcome.refused_by_probe


def test_corrupted_files_are_decoded_or_refused(decode, valid):
    for kind, data in valid.items():
        generator = random.Random(kind)
        files = [bytearray(data) for _ in range(40)]
        for file in files:
            for _ in range(generator.randint(1, 3)):
                reach = generator.choice([40, 400, len(data)])
                file[generator.randrange(min(reach, len(data)))] ^= 1 << generator.randrange(8)
        assert any(outcome.error for outcome in decode(*files)), kind


def declaring(valid, width, height):
    """A small file of each format, whose header declares this size."""
    less_one = (width - 1).to_bytes(3, "little") + (height - 1).to_bytes(3, "little")
    return [
        patched(valid["jpeg"], b"\xff\xc0", 5, struct.pack(">HH", height, width)),
        png((width, height), 8, 2, [bytes(100)]),
        patched(valid["webp-alpha"], b"VP8X", 12, less_one),
        patched(valid["gif"], b"GIF", 6, struct.pack("<HH", width, height)),
        tiff(noise(4, 4, 3), 2, {256: [width], 257: [height], 278: [height]}),
        bmp((width, -height), 24, bytes(100)),
        b"P6 %d %d 255 " % (width, height),
        patched(valid["avif"], b"ispe", 8, struct.pack(">II", width, height)),
        patched(valid["heic"], b"ispe", 8, struct.pack(">II", width, height)),
    ]


@pytest.mark.parametrize(("width", "height"), [(20_000, 10_001), (65_535, 65_535)])
def test_too_many_pixels(decode, valid, width, height):
    for outcome in decode(*declaring(valid, width, height)):
        assert outcome.refused_by_probe
        assert f"{width}x{height} is {width * height} pixels, over the limit of 200000000" in outcome.error


def test_the_limits_themselves_are_allowed(decode):
    most, widest, too_wide = decode(
        *(png(size, 8, 0, [bytes(65_535)]) for size in [(20_000, 10_000), (65_535, 1), (65_536, 1)])
    )
    assert "Not enough image data" in most.error and not most.refused_by_probe
    assert widest.pixels.shape == (1, 65_535, 3)
    assert "65536x1 is over the limit of 65535" in too_wide.error


def test_work_out_of_proportion(decode, valid):
    progressive = valid["jpeg-progressive"]
    start = progressive.index(b"\xff\xda")
    first_scan = progressive[start : progressive.index(b"\xff\xc4", start)]
    scans, tiles = decode(
        progressive.replace(first_scan, first_scan * 200),
        tiff(noise(4, 4, 3), 2, {322: [12_000], 323: [12_000]}, tile=16),
    )
    assert "more than 100 scans" in scans.error
    assert "tiles far larger than the picture" in tiles.error


def test_unsupported_kinds(decode, valid):
    cases = {
        "complex samples": tiff(noise(4, 4, 1, dtype=np.float64), 1, {339: [6]}),
        "12-bit samples": patched(valid["jpeg"], b"\xff\xc0", 4, b"\x0c"),
        "compression 5": bmp((4, 4), 24, bytes(48), compression=5),
    }
    for cause, outcome in zip(cases, decode(*cases.values()), strict=True):
        assert cause in outcome.error and "not supported" in outcome.error


def test_other_files_are_named(decode):
    cases = [
        (b"", "is empty"),
        (b'<?xml version="1.0"?>\n<svg xmlns="http://www.w3.org/2000/svg"/>', "an SVG"),
        (b"\n<!DOCTYPE HTML><title>Not Found</title><svg/>", "an HTML"),
        (b"\0\0\0\x18ftypisom\0\0\2\0isommp41", "a video"),
        (b"\x1a\x45\xdf\xa3" + bytes(20), "a video"),
        (b"RIFF\0\0\0\0AVI LIST", "a video"),
        (b"P1 is a name, and this is no bitmap.", "is text"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "git lfs pull"),
        (b"BMW is a word, and this is no bitmap.", "is text"),
        (bytes(200), "not a picture"),
    ]
    for (_, words), outcome in zip(cases, decode(*(data for data, _ in cases)), strict=True):
        assert words in outcome.error
        assert "JPEG, PNG, WebP, GIF, TIFF, BMP, AVIF or HEIC" in outcome.error
    assert "this is a PDF document; give a JPEG" in decode(saved(picture(), "PDF"))[0].error
