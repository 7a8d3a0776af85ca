"""The pixels are those that a viewer shows: by Pillow's colour management, or by the standards' formulas."""

import io
import struct
import zlib

import numpy as np
import pytest
from icc_profiles import GREY, INKS, LINEAR, PROPHOTO, SRGB_PRIMARIES, in_srgb, rgb_profile
from PIL import Image, ImageCms

from .pictures import HEIC_FOLDER, bmp, deep_png, exif, jxl, noise, on_white, oracle, picture, saved, tiff

TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
TO_P3 = np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]])
COLOURS = 60 + noise(20, 30, 3, limit=160)


def linear(pixels):
    return np.where(pixels <= 10, pixels / 255 / 12.92, ((pixels / 255 + 0.055) / 1.055) ** 2.4)


def encoded(light):
    return np.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)


def hdr_signal(light, transfer):
    """BT.2100's, with white at 203 nits."""
    nits = 203 * light @ TO_BT2020.T
    if transfer == 16:
        power = (nits / 1e4) ** 0.1593017578125
        return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    scene = nits / 1000 * (nits @ [0.2627, 0.678, 0.0593] / 1000)[..., None] ** (-1 / 6)
    logarithm = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), logarithm)


def through_libheif(avif_file):
    return avif_file[:32].replace(b"avif", b"mif1") + avif_file[32:]


def assert_noticed(outcomes, words):
    assert [words in outcome.notices for outcome in outcomes] == [True] * len(outcomes)


def test_profiles_in_the_formats_that_pillow_reads(check):
    files = [saved(picture(), format, icc_profile=PROPHOTO) for format in ("JPEG", "PNG", "WEBP", "TIFF")]
    files += [saved(picture("RGBA"), format, icc_profile=PROPHOTO, exif=exif(6)) for format in ("PNG", "WEBP", "TIFF")]
    files += [saved(picture("L"), format, icc_profile=GREY) for format in ("JPEG", "PNG", "TIFF")]
    files += [saved(picture("CMYK"), format, icc_profile=INKS) for format in ("JPEG", "TIFF")]
    assert_noticed(check(*files), "converted to sRGB")
    assert np.abs(oracle(files[1]).astype(int) - np.asarray(picture())).mean() > 10


def test_profiles_in_the_other_formats(check, avif):
    image, indexed = picture(size=(12, 9)), picture("P")
    bitmap = bmp((12, -9), 24, image.tobytes("raw", "BGR"), header_bytes=124)
    place = struct.pack("<II", len(bitmap) - 14, len(PROPHOTO))
    bitmap = bitmap[:70] + b"DEBM" + bitmap[74:126] + place + bitmap[134:] + PROPHOTO
    blocks = b"".join(bytes([len(PROPHOTO[i : i + 255])]) + PROPHOTO[i : i + 255] for i in range(0, len(PROPHOTO), 255))
    gif = saved(indexed, "GIF")[:-1] + b"!\xff\x0bICCRGBG1012" + blocks + b"\0;"
    av1 = avif(image, profile=PROPHOTO)
    files = [bitmap, av1, through_libheif(av1), jxl(saved(image, "PNG", icc_profile=PROPHOTO))]
    files += [gif, saved(indexed, "PNG", icc_profile=PROPHOTO)]
    originals = [image] * 4 + [indexed.convert("RGB")] * 2
    check(*files, expected=[np.asarray(in_srgb(original, PROPHOTO)) for original in originals])


def test_the_background_round_a_gifs_first_frame_is_converted_too(check):
    indexed = Image.fromarray(COLOURS.astype(np.uint8)).quantize(16)
    plain = saved(indexed, "GIF")
    inset = plain[:6] + struct.pack("<HH", 40, 25) + plain[10:]
    blocks = b"".join(bytes([len(PROPHOTO[i : i + 255])]) + PROPHOTO[i : i + 255] for i in range(0, len(PROPHOTO), 255))
    expected = in_srgb(Image.fromarray(oracle(inset)), PROPHOTO)
    check(inset[:-1] + b"!\xff\x0bICCRGBG1012" + blocks + b"\0;", expected=[np.asarray(expected)])


def test_a_linear_profile_keeps_its_shadows_and_its_alpha(check):
    image = picture("RGBA")
    samples = np.dstack([linear(np.asarray(image)[..., :3]), np.asarray(image)[..., 3] / 255])
    file = deep_png(np.rint(samples * 65535), iCCP=b"linear\0\0" + zlib.compress(LINEAR))
    check(file, expected=[on_white(image)], tolerance=2)


def test_srgb_and_profiles_that_cannot_be_used_change_nothing(check):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profiles = [srgb, PROPHOTO[:200], b"junk", GREY, INKS]
    files = [saved(picture(), "PNG", icc_profile=profile) for profile in profiles]
    plain, *ignored = check(*files, expected=[np.asarray(picture())] * len(files))
    assert plain.notices == ""
    assert_noticed(ignored, "were ignored")
    assert_noticed(check(saved(picture("CMYK"), "JPEG")), "plain formula")


def test_code_points(check, avif):
    signal = encoded(linear(COLOURS) @ TO_P3.T)
    av1 = avif(Image.fromarray(np.rint(signal * 255).astype(np.uint8)), primaries=12, transfer=13)
    png = deep_png(np.rint(signal * 65535), iCCP=b"overruled\0\0" + zlib.compress(LINEAR), cICP=bytes([12, 13, 0, 1]))
    assert_noticed(check(png, av1, through_libheif(av1), expected=[COLOURS] * 3, tolerance=3), "converted to sRGB")


@pytest.mark.parametrize("transfer", [16, 18], ids=["PQ", "HLG"])
def test_hdr(check, decode, avif, transfer):
    def png_of(light, **chunks):
        return deep_png(np.rint(hdr_signal(light, transfer) * 65535), **chunks or {"cICP": codes})

    codes = bytes([9, transfer, 0, 1])
    tagged = b"hdr\0\0" + zlib.compress(rgb_profile(SRGB_PRIMARIES, 2.2, cicp=b"cicp\0\0\0\0" + codes))
    png = png_of(linear(COLOURS))
    outcomes = check(png, png_of(linear(COLOURS), iCCP=tagged), jxl(png), expected=[COLOURS] * 3, tolerance=1)
    assert_noticed(outcomes, "tone-mapped")

    signal = np.rint(hdr_signal(linear(COLOURS), transfer) * 255).astype(np.uint8)
    wanted = decode(deep_png(signal.astype(int) * 257, cICP=codes))[0].pixels
    files = [avif(Image.fromarray(signal), primaries=9, transfer=transfer, depth=depth) for depth in (8, 12)]
    check(*files, *map(through_libheif, files), expected=[wanted] * 4, tolerance=1)

    # Highlights up to four times white stay apart.
    greys = decode(png_of(np.repeat([[[0.8], [1], [2], [4]]], 3, axis=2)))[0].pixels[0, :, 0]
    assert 225 < greys[0] < greys[1] < greys[2] < greys[3]


def test_deep_heic_in_another_colour_space(check):
    data = (HEIC_FOLDER / "alpha-10-bit.heic").read_bytes()
    at = data.index(b"colrnclx") + 8
    shown = np.asarray(Image.open(HEIC_FOLDER / "alpha-10-bit.png"))
    brighter = np.dstack([np.rint(encoded(shown[..., :3] / 255) * 255), shown[..., 3]]).astype(np.uint8)
    linear_file = data[:at] + struct.pack(">HH", 1, 8) + data[at + 4 :]
    check(linear_file, expected=[on_white(Image.fromarray(brighter))], tolerance=13)  # one step of 8 bits, near black


@pytest.mark.parametrize("bits", [8, 10, 12, 14])
def test_few_bits_stored_in_16(check, bits):
    files, expected = [], []
    for mode in ("L", "RGB", "RGBA"):
        pixels = np.atleast_3d(picture(mode)).astype(int)
        samples = pixels * (2**bits - 1) // 255
        samples[..., 3:] = pixels[..., 3:] * 257
        files += [deep_png(samples), tiff(samples.astype(np.uint16), 1 if mode == "L" else 2)]
        expected += [on_white(picture(mode))] * 2
    files += [jxl(files[0]), b"P5 53 37 65535 " + np.asarray(Image.open(io.BytesIO(files[0])), ">u2").tobytes()]
    assert_noticed(check(*files, expected=expected + expected[:2], tolerance=1), "scaled to be seen")


def test_measurements(check):
    ramp = np.arange(256).reshape(16, 16, 1)
    holes = ramp % 16 == 7

    def floats(samples, kind=np.float32):
        return tiff(samples.astype(kind), 1, {339: [3]})

    as_they_are = [floats(ramp / 255, kind) for kind in (np.float16, np.float32, np.float64)]
    outcomes = check(*as_they_are, expected=[ramp.repeat(3, 2)] * 3)
    assert {outcome.notices for outcome in outcomes} == {""}

    scaled = [floats(ramp), floats(ramp * 1e-6), floats(ramp * 40 - 300), deep_png(29_000 + ramp * 4)]
    scaled += [tiff((ramp * 8 - 1000).astype(np.int16), 1, {339: [2]}), tiff(ramp.astype(np.uint32), 1)]
    scaled += [tiff((255 - ramp).astype(np.uint16), 0), tiff((ramp - 128).astype(np.int8), 1, {339: [2]})]
    assert_noticed(check(*scaled, expected=[ramp.repeat(3, 2)] * len(scaled), tolerance=1), "scaled to be seen")

    no_data = Image.fromarray(np.where(holes, -9999, ramp + 300)[..., 0].astype(np.float32))
    files = [floats(np.where(holes, np.nan, ramp * 9)), saved(no_data, "TIFF", tiffinfo={42113: "-9999"})]
    files += [deep_png(np.where(holes, 65535, ramp))]
    check(*files, expected=[np.where(holes, shade, ramp).repeat(3, 2) for shade in (0, 0, 255)])


def test_blank_16_bit_pictures_stay_blank(check):
    outcomes = check(deep_png(np.full((4, 4, 1), 900)), deep_png(63_000 + noise(4, 4, 1, dtype=int)))
    assert {outcome.notices for outcome in outcomes} == {""}


def test_pixels_that_are_not_square(check, avif):
    image = picture()
    tall, wide = (image.resize(size, Image.Resampling.BILINEAR) for size in ((53, 77), (106, 37)))
    files = [saved(image, "TIFF", dpi=(204, 98)), saved(image, "TIFF", dpi=(100, 200), exif=exif(8))]
    files += [avif(image, aspect=2), through_libheif(avif(image, aspect=2, turns=1))]
    turned = wide.rotate(90, expand=True)
    outcomes = check(*files, expected=list(map(np.asarray, [tall, turned, wide, turned])), tolerance=1)
    assert_noticed(outcomes, "not square")
    check(saved(image, "TIFF", dpi=(300, 301)), saved(image, "TIFF", dpi=(300, 1)), saved(image, "PNG", dpi=(72, 144)))
