"""Valid pictures decode to Pillow's pixels."""

import io
import struct

import numpy as np
import pytest
from PIL import Image, ImageOps, TiffImagePlugin

from .pictures import (
    HEIC_FOLDER,
    bmp,
    deep_png,
    exif,
    jxl,
    noise,
    on_white,
    oracle,
    patched,
    picture,
    png,
    png_chunk,
    saved,
    tiff,
)

# First column, first row, column step, row step.
ADAM7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)]


def every_pair():
    """Every colour value beside every alpha, or every ink beside every black."""
    colour, fourth = np.mgrid[:256, :256].astype(np.uint8)
    return np.dstack([colour, 255 - colour, colour // 2, fourth])


def test_mixing_arithmetic_for_every_value(check):
    pairs = every_pair()
    check(saved(Image.fromarray(pairs), "PNG"), tiff(pairs, 2, {338: [1]}), tiff(pairs, 5))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP"])
def test_format_is_known_by_content_and_trailing_data_is_harmless(check, format):
    data = saved(picture(), format)
    outcomes = check(data, data + b"a motion photo's video" * 9, saved(picture(size=(1, 1)), format))
    assert {(outcome.format.upper(), outcome.frames) for outcome in outcomes} == {(format, 1)}


@pytest.mark.parametrize("format", ["PNG", "WEBP", "TIFF", "GIF"])
def test_first_frame_and_frame_count(check, format):
    first = picture()
    (outcome,) = check(saved(first, format, save_all=True, append_images=[first.rotate(90), first.rotate(180)]))
    assert outcome.frames == 3 and "only the first" in outcome.notices


def test_a_thumbnail_is_no_page_of_a_tiff(check):
    file = io.BytesIO()
    with TiffImagePlugin.AppendingTiffWriter(file) as pages:
        for image, is_reduced in ((picture(size=(8, 6)), 1), (picture(), 0), (picture(size=(4, 3)), 1)):
            image.save(pages, "TIFF", tiffinfo={254: is_reduced})
            pages.newFrame()
    (outcome,) = check(file.getvalue(), expected=[on_white(picture())])
    assert (outcome.frames, outcome.notices) == (1, "")


@pytest.mark.parametrize(("format", "mode"), [("JPEG", "RGB"), ("PNG", "RGBA"), ("WEBP", "RGB"), ("TIFF", "RGBA")])
def test_exif_orientation(check, format, mode):
    check(*(saved(picture(mode), format, exif=exif(value, order)) for value in range(1, 9) for order in "<>"))


def test_broken_exif_means_upright(check):
    good = exif(6)
    blocks = [exif(0), exif(9), good[:12], good[:30], good[:6] + b"XX" + good[8:], good[:10] + b"\xff" * 4 + good[14:]]
    upright = oracle(saved(picture(), "JPEG"))
    check(*(saved(picture(), "JPEG", exif=block) for block in blocks), expected=[upright] * len(blocks))


def test_jpeg(check):
    options = [{"subsampling": 0}, {"subsampling": 1}, {"progressive": True}, {"restart_marker_blocks": 2}]
    files = [saved(picture(mode), "JPEG", **option) for mode in ("RGB", "L", "CMYK") for option in options]
    ycck = patched(saved(picture("CMYK"), "JPEG"), b"Adobe", 11, b"\2")
    extraneous = files[0].replace(b"\xff\xda", b"junk\xff\xda", 1)
    check(*files, ycck, extraneous, saved(picture(), "JPEG", keep_rgb=True))


def test_whole_pixels_need_no_end_marker(check):
    ends = {"JPEG": 2, "PNG": 12, "GIF": 1, "BMP": 1}
    files = [saved(picture(), format) for format in ends]
    check(*(data[:-end] for data, end in zip(files, ends.values(), strict=True)), expected=list(map(oracle, files)))


def test_png(check):
    files = [saved(picture(mode), "PNG") for mode in ("1", "L", "LA", "P", "RGB", "RGBA")]
    files += [saved(picture("P"), "PNG", transparency=noise(100).tobytes())]
    files += [saved(picture(mode), "PNG", transparency=picture(mode).getpixel((3, 3))) for mode in ("L", "RGB")]
    for colour_type, channels in {0: 1, 2: 3, 4: 2, 6: 4}.items():
        samples = noise(11, 13, channels, limit=65536, dtype=">u2")
        passes = [row.tobytes() for x, y, dx, dy in ADAM7 for row in samples[y::dy, x::dx]]
        files += [png((13, 11), 16, colour_type, [row.tobytes() for row in samples])]
        files += [png((13, 11), 16, colour_type, passes, interlaced=True)]
    check(*files)


def test_png_ancillary_chunks(check):
    rows = [row.tobytes() for row in noise(5, 7, 3)]
    chunks = [(b"gAMA", struct.pack(">I", 20000)), (b"iCCP", b"name\0\0broken"), (b"sRGB", b"\x09"), (b"prVt", b"")]
    late_exif = png((7, 5), 8, 2, rows, after=png_chunk(b"eXIf", exif(6)[6:]))
    check(late_exif, *(png((7, 5), 8, 2, rows, before=png_chunk(*chunk)) for chunk in chunks))


def test_webp(check):
    check(*(saved(picture(mode), "WEBP", lossless=lossless) for mode in ("RGB", "RGBA") for lossless in (False, True)))


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_webp_first_frame_smaller_than_the_canvas(check, mode):
    data = saved(picture(mode), "WEBP", save_all=True, append_images=[picture(mode).rotate(180)])
    check(patched(patched(data, b"VP8X", 12, b"\x50\0\0\x40\0\0"), b"ANMF", 8, b"\2\0\0\3\0\0"))


def test_gif(check):
    options = [{"interlace": False}, {"interlace": True}, {"transparency": 17}, {"include_color_table": True}]
    files = [saved(picture(mode), "GIF", **option) for mode in ("P", "L") for option in options]
    descriptor = b",\0\0\0\0" + struct.pack("<HH", 53, 37)
    moved = [patched(data, descriptor, 1, b"\3\0\5\0") for data in files]
    inset = [patched(data, b"GIF", 6, struct.pack("<HH", 70, 50)) for data in moved]
    check(*files, *moved, *inset, files[0].replace(descriptor, b"\0\0" + descriptor))


def test_bmp(check):
    def plain(bits, height=9, **options):
        return bmp((13, height), bits, noise(9, (13 * bits + 31) // 32 * 4).tobytes(), **options)

    files = [plain(bits, height) for bits in (16, 24, 32) for height in (9, -9)]
    files += [plain(bits, palette=noise(1 << bits, 4).tobytes()) for bits in (1, 4, 8)]
    files += [plain(bits, palette=noise(1 << bits, 3).tobytes(), header_bytes=12) for bits in (1, 4, 8)]
    files += [plain(24, header_bytes=12), plain(16, compression=3, masks=(0xF800, 0x7E0, 0x1F))]
    for masks in [(0xFF0000, 0xFF00, 0xFF, 0xFF000000), (0xFF000000, 0xFF0000, 0xFF00, 0xFF), (0, 0, 0, 0)]:
        files += [plain(32, compression=3, masks=masks, header_bytes=124)]
    check(*files)


def test_bmp_runs(check):
    # A run and a padded literal; a move to the next row; a run that overshoots; the end.
    rle8 = bytes([3, 5, 0, 5, 1, 2, 3, 4, 6, 0, 0, 0, 2, 9, 0, 2, 3, 1, 9, 7, 0, 0, 0, 1])
    rle4 = bytes([2, 0x5A, 0, 6, 0x12, 0x34, 0x56, 0, 0, 0, 3, 0x9B, 0, 2, 2, 1, 9, 0x7C, 0, 0, 0, 1])
    palette = noise(16, 4).tobytes()
    check(bmp((8, 3), 8, rle8, 1, palette), bmp((8, 3), 4, rle4, 2, palette), bmp((8, -3), 8, rle8, 1, palette))


def test_tiff_modes_and_compressions(check):
    modes = ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK")
    methods = ("raw", "tiff_lzw", "tiff_adobe_deflate", "packbits")
    files = [saved(picture(mode), "TIFF", compression=method, strip_size=500) for mode in modes for method in methods]
    files += [saved(picture("1"), "TIFF", compression=method) for method in ("group3", "group4")]
    files += [saved(picture(mode), "TIFF", compression="jpeg") for mode in ("L", "RGB", "YCbCr")]
    files += [saved(picture("YCbCr"), "TIFF", compression="tiff_lzw"), saved(picture(), "TIFF", big_tiff=True)]
    check(*files)


def test_tiff_layouts(check):
    extras = [(2, 3, {}), (2, 4, {}), (2, 4, {338: [0]}), (2, 4, {338: [1]}), (2, 4, {338: [2]}), (5, 4, {})]
    layouts = [{}, {"order": ">"}, {"planar": True}, {"tile": 16}, {"planar": True, "tile": 16, "order": ">"}]
    files, expected = [], []
    for limit, dtype in [(256, np.uint8), (65536, np.uint16)]:
        for photometric, count, tags in [*extras, (1, 1, {})]:
            samples = noise(21, 35, count, limit=limit, dtype=dtype)
            files += [tiff(samples, photometric, tags | {274: [7]}, **layout) for layout in layouts]
            # Pillow reads only some of the layouts, and they all hold the same picture.
            expected += [oracle(tiff(samples, photometric, tags))[::-1, ::-1].swapaxes(0, 1)] * len(layouts)
    check(*files, expected=expected)


def test_tiff_narrow_samples(check):
    packed = noise(9, 6, 1)
    files = [tiff(packed, shade, {256: [48 // bits], 258: [bits]}) for shade in (0, 1) for bits in (1, 2, 4, 8)]
    check(*files, tiff(packed, 3, {256: [12], 258: [4], 320: list(noise(48, limit=65536, dtype=int))}))


def test_netpbm(check):
    files = [saved(picture(mode), "PPM") for mode in ("1", "L", "RGB")]
    files += [
        b"P5 7 5 100\n" + noise(35, limit=101).tobytes(),
        b"P6 #note\n2 #\n3\n15\n" + noise(18, limit=16).tobytes(),
    ]
    for kind, count, limit in ((1, 35, 2), (2, 35, 200), (3, 105, 256)):
        maximum = "" if kind == 1 else limit - 1
        files += [f"P{kind}\n7 5\n{maximum}\n{' '.join(map(str, noise(count, limit=limit)))}\n".encode()]
    files += [b"P1 3 2 010\n110", b"P5 7 5 65535\n" + noise(35, limit=65536, dtype=">u2").tobytes()]
    wide = np.asarray(Image.open(io.BytesIO(files[-1]))) >> 8
    check(*files, expected=[*map(oracle, files[:-1]), np.dstack([wide] * 3)])

    pam = b"P7\nWIDTH 53\nHEIGHT 37\nDEPTH %d\nMAXVAL 255\nTUPLTYPE ANY\nENDHDR\n"
    images = [picture(mode) for mode in ("L", "LA", "RGB", "RGBA")]
    check(*(pam % len(image.mode) + image.tobytes() for image in images), expected=list(map(on_white, images)))
    floats = Image.fromarray(np.asarray(images[0], np.float32) / 255)
    windows = b"P6\r\n53 37\r\n255\r\n" + images[2].tobytes()
    check(saved(floats, "PPM"), windows, expected=[on_white(images[0]), on_white(images[2])])


def test_jpeg_xl(check):
    originals = [saved(picture(mode, (300, 37)), "PNG") for mode in ("L", "LA", "RGB", "RGBA")]
    originals += [deep_png(noise(11, 13, channels, limit=65536, dtype=int)) for channels in (1, 4)]
    outcomes = check(*map(jxl, originals), expected=list(map(oracle, originals)))
    assert {(outcome.format, outcome.notices) for outcome in outcomes} == {("JPEG XL", "")}
    smooth = picture(size=(3, 3)).resize((200, 200), Image.Resampling.BILINEAR)
    check(jxl(saved(smooth, "PNG"), "-distance", "0.1"), expected=[on_white(smooth)], tolerance=6)


def test_avif(check, avif):
    rgb, rgba, grey = picture(), picture("RGBA"), picture("L")
    data = avif(rgb)
    generic = data[:32].replace(b"avif", b"mif1") + data[32:]
    files = [data, generic, data + b"trailing data", avif(rgba), avif(grey, grey=1), avif(rgb, grey, frames=2)]
    outcomes = check(*files, expected=list(map(on_white, [rgb, rgb, rgb, rgba, grey, rgb])))
    assert [(outcome.format, outcome.frames) for outcome in outcomes] == [("AVIF", 1)] * 5 + [("AVIF", 2)]
    check(avif(rgba, depth=10), avif(rgba, depth=12), expected=[on_white(rgba)] * 2, tolerance=1)


def test_avif_grid(check, avif):
    whole = picture(size=(128, 64))
    check(avif(whole.crop((0, 0, 64, 64)), whole.crop((64, 0, 128, 64)), columns=2), expected=[on_white(whole)])


def test_avif_is_cropped_then_turned_then_mirrored(check, avif):
    image = picture(size=(20, 14))
    files, expected = [], []
    for turns in range(4):
        turned = image.crop((3, 2, 14, 9)).rotate(90 * turns, expand=True)
        for mirror, upright in [
            ({}, turned),
            ({"mirror": 0}, ImageOps.flip(turned)),
            ({"mirror": 1}, ImageOps.mirror(turned)),
        ]:
            files += [avif(image, left=3, top=2, width=11, height=7, turns=turns, **mirror)]
            expected += [on_white(upright)]
    check(*files, expected=expected)


@pytest.mark.parametrize("path", sorted(HEIC_FOLDER.glob("*.heic")), ids=lambda path: path.stem)
def test_heic(check, path):
    """heic/make.py drew these files and their expected pixels, with another version of libheif."""
    data = path.read_bytes()
    generic = data[:32].replace(b"heic", b"mif1").replace(b"heix", b"mif1") + data[32:]
    expected = [oracle(path.with_suffix(".png").read_bytes())] * 3
    outcomes = check(data, generic, data + b"trailing data", expected=expected, tolerance=1)
    assert {(outcome.format, outcome.frames) for outcome in outcomes} == {("HEIC", 2 if "two" in path.stem else 1)}


@pytest.mark.parametrize(
    "pattern", ["pngsuite/*.png", "vlm-photos/*g", "exif-orientation/*_[36].jpg", "image-formats/pillow/*.*"]
)
def test_samples(check, samples, pattern):
    check(*(path.read_bytes() for path in sorted(samples.glob(pattern))))


def test_avif_samples_resemble_their_original(decode, samples):
    folder = samples / "image-formats/avif"
    original = Image.open(folder / "fox.jpg")
    outcomes = decode(*(path.read_bytes() for path in folder.glob("*.avif")))
    assert len(outcomes) == 4
    for outcome in outcomes:
        found, wanted = (image.convert("L").resize((150, 100)) for image in (Image.fromarray(outcome.pixels), original))
        assert np.abs(np.asarray(found, int) - np.asarray(wanted)).mean() < 4
