"""DICOM's pixels against pydicom's."""

import io
import resource
import struct
import subprocess
import zlib

import numpy as np
import pydicom
import pytest
from icc_profiles import PROPHOTO, in_srgb
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi_lut

PATIENT = "Doe^Unmentionable"
NOISE = np.random.default_rng(0)


def dataset(pixels, colour="MONOCHROME2", bits=None, syntax=uid.ExplicitVRLittleEndian, **tags):
    made = pydicom.Dataset()
    made.SOPClassUID, made.PatientName = uid.SecondaryCaptureImageStorage, PATIENT
    made.set_pixel_data(pixels, colour, bits or pixels.itemsize * 8)
    made.update(tags)
    if syntax.is_compressed:
        made.compress(syntax)
    else:
        made.file_meta.TransferSyntaxUID = syntax
    if syntax == uid.ExplicitVRBigEndian:
        made.PixelData = pixels.byteswap().tobytes()
    return made


def saved(made):
    file = io.BytesIO()
    pydicom.dcmwrite(file, made, enforce_file_format=True)
    return file.getvalue()


def item(**tags):
    made = pydicom.Dataset()
    made.update(tags)
    return made


def table(first, bits, entries):
    made = pydicom.Dataset()
    made.add_new("LUTDescriptor", "SS" if first < 0 else "US", [len(entries), first, bits])
    made.add_new("LUTData", "OW", np.asarray(entries, "<u2").tobytes())
    return [made]


def shown(data):
    """pydicom's values, scaled to 8 bits as docs/dicom.md says."""
    tags = pydicom.dcmread(io.BytesIO(data))
    pixels = tags.pixel_array
    if tags.PhotometricInterpretation == "PALETTE COLOR":
        pixels = apply_color_lut(pixels, tags)
        pixels = pixels >> (pixels.itemsize * 8 - 8)
    elif tags.SamplesPerPixel == 3:
        pixels = pixels >> (tags.BitsStored - 8)
    else:
        values = apply_modality_lut(pixels, tags)
        low, high = float(values.min()), float(values.max())
        if "VOILUTSequence" in tags:
            low, high = 0, 2 ** tags.VOILUTSequence[0].LUTDescriptor[2] - 1
        elif "WindowCenter" in tags:
            low, high = apply_voi_lut(np.array([-1e30, 1e30]), tags)
        elif values.dtype == np.uint8:
            low, high = 0, 255
        levels = (apply_voi_lut(values, tags).astype(float) - low) / (high - low)
        levels = 1 - levels if tags.PhotometricInterpretation == "MONOCHROME1" else levels
        pixels = np.repeat(levels[..., None] * 255, 3, -1)
    return pixels.reshape(-1, tags.Rows, tags.Columns, 3)


@pytest.fixture
def run(build, tmp_path):
    def frames_or_refusal(data, *choice, refused=False, **options):
        (tmp_path / "file").write_bytes(data)
        command = [build / "media_tool", "frames", tmp_path / "file", *choice]
        done = subprocess.run(command, capture_output=True, timeout=60, **options)
        if refused:
            message = done.stderr.decode()
            assert done.returncode == 2 and message.startswith("file: ") and "; " in message, message
            assert "Unmentionable" not in message and "\n" not in message
            return message
        assert (done.returncode, done.stderr) == (0, b"")
        line, pixels = done.stdout.split(b"\n", 1)
        width, height, count = map(int, line.split())
        return np.frombuffer(pixels, np.uint8).reshape(count, height, width, 3)

    return frames_or_refusal


@pytest.fixture
def agrees(run):
    def check(data, tolerance=0.501, oracle=None):
        ours, theirs = run(data), shown(oracle or data)
        assert ours.shape == theirs.shape
        assert np.abs(ours.astype(float) - theirs).max() <= tolerance

    return check


def grey(kind=np.int16, low=-2000, high=2000, frames=()):
    return NOISE.integers(low, high, (*frames, 36, 42)).astype(kind)


def colours(kind=np.uint8):
    return NOISE.integers(0, np.iinfo(kind).max, (2, 36, 42, 3)).astype(kind)


def test_every_sample(samples, agrees):
    files = sorted((samples / "dicom").glob("*.dcm"))
    assert len(files) == 19
    for file in files:
        print(file.name)
        # JPEG leaves the rounding of its transform and of its colour to the decoder.
        is_lossy = pydicom.dcmread(file).file_meta.TransferSyntaxUID in (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
        agrees(file.read_bytes(), 3 if is_lossy else 0.501)


@pytest.mark.parametrize(
    "syntax",
    [
        uid.ImplicitVRLittleEndian,
        uid.ExplicitVRLittleEndian,
        uid.ExplicitVRBigEndian,
        uid.DeflatedExplicitVRLittleEndian,
        uid.RLELossless,
        uid.JPEG2000Lossless,
    ],
    ids=lambda syntax: syntax.keyword,
)
def test_transfer_syntaxes(agrees, syntax):
    agrees(saved(dataset(grey(frames=(3,)), bits=12, syntax=syntax)))
    agrees(saved(dataset(grey(np.uint8, 10, 200), "MONOCHROME1", syntax=syntax)))
    agrees(saved(dataset(colours(), "RGB", syntax=syntax)))
    agrees(saved(dataset(colours(np.uint16), "RGB", syntax=syntax)))
    agrees(saved(dataset(colours(), "YBR_FULL", syntax=syntax)), 1)


@pytest.mark.parametrize(("colour", "options"), [("YBR_FULL", {}), ("RGB", {"keep_rgb": True})])
@pytest.mark.parametrize("fragments", [1, 3])
def test_jpeg_frames_in_fragments(run, colour, options, fragments):
    files = [io.BytesIO(), io.BytesIO()]
    for file, frame in zip(files, colours(), strict=True):
        Image.fromarray(frame).save(file, "JPEG", subsampling=0, **options)
    made = dataset(colours(), colour)
    made.PixelData = encapsulate([file.getvalue() for file in files], fragments, has_bot=False)
    made.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    assert np.abs(run(saved(made)).astype(int) - [np.asarray(Image.open(file)) for file in files]).max() <= 1
    made.Rows += 1
    assert "not of the size" in run(saved(made), refused=True)


@pytest.mark.parametrize(
    "tags",
    [
        {"RescaleSlope": -2.5, "RescaleIntercept": 100},
        {"RescaleSlope": 2, "RescaleIntercept": -1024, "WindowCenter": [40, 9], "WindowWidth": [400, 9]},
        {"WindowCenter": 0, "WindowWidth": 1},
        {"WindowCenter": 10, "WindowWidth": 90, "VOILUTFunction": "LINEAR_EXACT"},
        {"WindowCenter": 10, "WindowWidth": 900, "VOILUTFunction": "SIGMOID"},
        {"ModalityLUTSequence": table(-100, 16, np.arange(250) ** 2)},
        {"VOILUTSequence": table(-500, 12, np.arange(1000) * 4), "WindowCenter": 0, "WindowWidth": 1},
    ],
)
@pytest.mark.parametrize("colour", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.filterwarnings("ignore:overflow")
def test_rescale_window_and_tables(agrees, tags, colour):
    agrees(saved(dataset(grey(), colour, **tags)))


def test_each_frame_of_an_enhanced_file_has_its_own_window(run):
    pixels = grey(frames=(2,))
    rescale = {"RescaleSlope": 2, "RescaleIntercept": 5}
    windows = [{"WindowCenter": centre, "WindowWidth": 900} for centre in (-500, 700)]
    made = dataset(
        pixels,
        SharedFunctionalGroupsSequence=[item(PixelValueTransformationSequence=[item(**rescale)])],
        PerFrameFunctionalGroupsSequence=[item(FrameVOILUTSequence=[item(**window)]) for window in windows],
    )
    wanted = [
        shown(saved(dataset(*frame[:1], **rescale, **frame[1])))[0] for frame in zip(pixels, windows, strict=True)
    ]
    assert np.abs(run(saved(made)) - np.array(wanted)).max() <= 0.501


def test_only_chosen_frames_are_decoded_and_only_in_time(run):
    pixels = colours()
    made = dataset(pixels, "RGB", syntax=uid.JPEG2000Lossless)
    first, second = generate_frames(made.PixelData, number_of_frames=2)
    made.PixelData = encapsulate([first[:900], second])
    assert (run(saved(made), "1") == pixels[1:]).all()
    assert "cannot be decompressed" in run(saved(made), "0", refused=True)
    assert "has no frame 2" in run(saved(made), "2", refused=True)
    assert "takes longer than is allowed" in run(saved(made), "1", "late", refused=True)

    series = saved(dataset(grey(frames=(3,)) * np.int16([[[1]], [[9]], [[2]]])))  # the middle one sets the range
    assert np.abs(run(series, "0,2") - shown(series)[::2]).max() <= 0.501


@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
def test_palettes(agrees, kind):
    made = dataset(grey(np.uint8, 0, 256), "PALETTE COLOR")
    for name in ("Red", "Green", "Blue"):
        made.add_new(f"{name}PaletteColorLookupTableDescriptor", "US", [200, 20, np.iinfo(kind).bits])
        made.add_new(f"{name}PaletteColorLookupTableData", "OW", colours(kind).ravel()[:200].tobytes())
    agrees(saved(made))


def segmented(units, entries=256):
    made = dataset(grey(np.uint8, 0, 256), "PALETTE COLOR")
    for name in ("Red", "Green", "Blue"):
        made.add_new(f"{name}PaletteColorLookupTableDescriptor", "US", [entries, 0, units.itemsize * 8])
        made.add_new(f"Segmented{name}PaletteColorLookupTableData", "OW", units.tobytes())
    return saved(made)


@pytest.mark.parametrize(("kind", "scale", "offset"), [(np.uint8, 1, [0] * 4), (np.uint16, 257, [0] * 2)])
def test_segmented_palettes(agrees, run, kind, scale, offset):
    # Two entries and a ramp; both again; and a ramp down.
    units = [0, 2, 9 * scale, 3 * scale, 1, 100, 250 * scale, 2, 2, *offset, 1, 52, 7 * scale]
    agrees(segmented(np.array(units, kind)))
    for broken in ([1, 9, 9, 0], [0, 1, 9, 7, 0, 0], [2, 1, *offset], [0, 200, 1, 1]):
        assert "cannot be expanded" in run(segmented(np.array(broken, kind)), refused=True)


def floating(pixels, **tags):
    made = dataset(grey(), BitsAllocated=pixels.itemsize * 8, NumberOfFrames=len(pixels), **tags)
    del made.PixelData, made.BitsStored, made.HighBit, made.PixelRepresentation
    setattr(made, "FloatPixelData" if pixels.itemsize == 4 else "DoubleFloatPixelData", pixels.tobytes())
    return saved(made)


def stretched(pixels, is_padding):
    low, high = pixels[~is_padding].min().item(), pixels[~is_padding].max().item()
    return np.where(is_padding, 0, (pixels.astype(float) - low) / (high - low) * 255)[..., None]


@pytest.mark.parametrize(("kind", "prefix"), [(np.float32, "Float"), (np.float64, "DoubleFloat")])
def test_floating_point_pixels(agrees, run, kind, prefix):
    pixels = grey(kind, frames=(2,)) / 7000
    agrees(floating(pixels))
    windowed = run(floating(pixels, WindowCenter=0, WindowWidth=0.5))
    assert np.abs(windowed - np.clip(pixels * 2 + 0.5, 0, 1)[..., None] * 255).max() <= 0.501
    pixels[:, :3], pixels[:, 3] = -1e30, np.nan
    found = run(floating(pixels, **{f"{prefix}PixelPaddingValue": -1e30}))
    assert np.abs(found - stretched(pixels, ~(pixels > -1))).max() <= 0.501


def test_padding_is_left_out_of_the_range(run):
    for kind, bits, padding, limit in [("i2", 16, -32768, None), ("i2", 12, -32768, None), ("u2", 16, 65535, 65000)]:
        pixels = grey(kind, 100, 2000, frames=(2,))
        pixels[..., :4], pixels[..., 4] = padding, limit or padding
        made = dataset(pixels, BitsStored=bits, HighBit=bits - 1)
        made.add_new("PixelPaddingValue", "SS" if padding < 0 else "US", padding)
        if limit:
            made.add_new("PixelPaddingRangeLimit", "US", limit)
        assert np.abs(run(saved(made)) - stretched(pixels, (pixels < 0) | (pixels > 2000))).max() <= 0.501


def test_pixels_that_are_not_square(run):
    pixels = grey(np.uint8, 0, 256)
    shared = [item(PixelMeasuresSequence=[item(PixelSpacing=[1, 3])])]
    for tags, size in [
        ({"PixelSpacing": [0.5, 0.25]}, (42, 72)),
        ({"ImagerPixelSpacing": [0.1, 0.15]}, (63, 36)),
        ({"PixelAspectRatio": [4, 3]}, (42, 48)),
        ({"SharedFunctionalGroupsSequence": shared}, (126, 36)),
        ({"PixelSpacing": [0, 0]}, (42, 36)),
    ]:
        wanted = np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR), int)
        assert np.abs(run(saved(dataset(pixels, **tags)))[0] - wanted[..., None]).max() <= 1


def test_a_colour_profile(run):
    pixels = colours()
    wanted = [np.asarray(in_srgb(Image.fromarray(frame), PROPHOTO)) for frame in pixels]
    assert (run(saved(dataset(pixels, "RGB", ICCProfile=PROPHOTO))) == wanted).all()


def test_a_zero_filled_frame(run):
    made = dataset(grey(), syntax=uid.JPEG2000Lossless)
    frame = next(generate_frames(made.PixelData))
    made.PixelData = encapsulate([frame + bytes(100)])
    assert run(saved(made)).shape == (1, 36, 42, 3)
    made.PixelData = encapsulate([frame[:900].ljust(len(frame), b"\0")])
    assert "only zeros" in run(saved(made), refused=True)


def test_ways_of_packing_samples(agrees):
    agrees(saved(dataset(colours(), "RGB", PlanarConfiguration=1)))
    pairs = {"PhotometricInterpretation": "YBR_FULL_422", "PixelData": NOISE.bytes(2 * 36 * 42 * 2)}
    agrees(saved(dataset(colours(), "RGB", **pairs)), 1)
    agrees(saved(dataset(grey(np.uint16, 0, 65536), BitsStored=10, HighBit=9)))
    for syntax in (uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian):
        wide = dataset(grey(), syntax=syntax, BitsAllocated=32, BitsStored=32, HighBit=31)
        wide.PixelData = NOISE.bytes(36 * 42 * 4)
        agrees(saved(wide))


def test_single_bits(run):
    bits = NOISE.integers(0, 2, (3, 5, 7), np.uint8)
    packed = {"BitsAllocated": 1, "BitsStored": 1, "HighBit": 0, "PixelData": pydicom.pixels.pack_bits(bits)}
    assert (run(saved(dataset(bits, **packed))) == bits[..., None] * 255).all()


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian])
def test_files_without_a_preamble(agrees, syntax):
    data = saved(dataset(grey(), syntax=syntax))
    after_meta = 144 + struct.unpack_from("<I", data, 140)[0]
    for variant in (data[132:], data[after_meta:], b"II*\0" + data[4:]):
        agrees(variant, oracle=data)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.RLELossless])
def test_truncated_files(run, syntax):
    data = saved(dataset(grey(), syntax=syntax))
    for length in (132, 200, 420, len(data) // 2, len(data) - 30):
        message = run(data[:length], refused=True)
        assert "truncated" in message or "cut short" in message, length


def test_headers_that_promise_too_much(run):
    assert "fewer pixels" in run(saved(dataset(grey(), NumberOfFrames=2)), refused=True)
    assert "over the limit" in run(saved(dataset(grey(), NumberOfFrames=10_001)), refused=True)
    assert "over the limit" in run(saved(dataset(grey(), Rows=60_000, Columns=60_000)), refused=True)
    made = dataset(grey(), syntax=uid.JPEG2000Lossless)
    made.Columns = 8
    assert "not of the size" in run(saved(made), refused=True)
    made.Columns, made.NumberOfFrames = 42, 2
    assert "fewer frames" in run(saved(made), refused=True)
    made.NumberOfFrames, made.PixelData = 1, encapsulate([next(generate_frames(made.PixelData))[:900]])
    assert "cannot be decompressed" in run(saved(made), refused=True)


def test_unsupported_files_are_named_without_their_tags(run):
    made = dataset(grey())
    made.add(pydicom.DataElement("PhotometricInterpretation", "CS", PATIENT, validation_mode=pydicom.config.IGNORE))
    assert "colours other than" in run(saved(made), refused=True)
    made = dataset(grey(), syntax=uid.RLELossless)
    made.file_meta.TransferSyntaxUID = uid.MPEG4HP41
    assert "transfer syntax 'MPEG-4" in run(saved(made), refused=True)
    del made.Rows, made.PixelData
    assert "has no picture" in run(saved(made), refused=True)


@pytest.mark.parametrize("group", [0x0009, 0x7FE0], ids=["in the header", "as pixels"])
def test_a_deflate_bomb_is_refused(run, group):
    data = saved(dataset(grey(), syntax=uid.DeflatedExplicitVRLittleEndian))
    after_meta = 144 + struct.unpack_from("<I", data, 140)[0]
    tags = zlib.decompress(data[after_meta:], -15)
    bomb = struct.pack("<HH2sHI", group, 0x0010, b"OB", 0, 40 << 20) + bytes(40 << 20)
    body = tags[: tags.index(b"\xe0\x7f\x10\0")] + bomb
    assert "grows far beyond" in run(data[:after_meta] + zlib.compress(body, 1, -15), refused=True)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian])
@pytest.mark.parametrize("place", ["header", "sequence", "pixels", "fragment"])
def test_nothing_is_allocated_for_an_element_that_claims_more_than_the_file_holds(run, build, syntax, place):
    if build.name.endswith("san"):
        pytest.skip("the sanitizers need more address space")
    data = saved(dataset(grey(), syntax=syntax))
    after_meta = 144 + struct.unpack_from("<I", data, 140)[0]
    tags = zlib.decompress(data[after_meta:], -15) if syntax.is_deflated else data[after_meta:]
    claim, undefined = 0xE000_0000, 0xFFFF_FFFF

    def element(group, number, kind, length):
        return struct.pack("<HH2sHI", group, number, kind, 0, length)

    def opened_item(length):
        return struct.pack("<HHI", 0xFFFE, 0xE000, length)

    lie = {
        "header": element(0x0042, 0x0011, b"OB", claim),
        "sequence": element(0x0088, 0x0200, b"SQ", undefined) + opened_item(undefined) + element(9, 1, b"OB", claim),
        "pixels": element(0x7FE0, 0x0010, b"OW", claim),
        "fragment": element(0x7FE0, 0x0010, b"OB", undefined) + opened_item(0) + opened_item(claim),
    }[place]
    body = tags[: tags.index(b"\xe0\x7f\x10\0")] + lie + NOISE.bytes(10_000)
    data = data[:after_meta] + (zlib.compress(body, 1, -15) if syntax.is_deflated else body)
    # Under this limit the allocation would fail, and the message would be that the tags cannot be read.
    message = run(data, refused=True, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (claim, claim)))
    assert ("grows far beyond" if syntax.is_deflated else "truncated") in message


def test_deep_nesting_is_refused_and_usual_nesting_is_not(run, agrees):
    nested = item()
    for _ in range(16):
        nested = item(ReferencedImageSequence=[nested])
    data = saved(dataset(grey(), ReferencedImageSequence=[nested]))
    agrees(data)
    opening = struct.pack("<HH2sHi", 8, 0x1140, b"SQ", 0, -1) + struct.pack("<HHi", 0xFFFE, 0xE000, -1)
    assert "nested so deeply" in run(data[: data.index(opening[:6])] + opening * 100_000, refused=True)
