"""Writes small, valid inputs for each fuzzer: seeds.py FOLDER. It needs tests/ and tests/support on the path."""

import json
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

import numpy as np
from icc_profiles import GREY, INKS, PROPHOTO
from media.pictures import HEIC_FOLDER, bmp, deep_png, exif, jxl, noise, picture, saved, tiff
from media.test_dicom import dataset, floating, item, segmented, table
from media.test_dicom import saved as saved_dicom
from published import write_tar, write_zip
from pydicom import uid
from pydicom.encaps import encapsulate
from recordings import KINDS, recording, wav
from tiny_models import write_safetensors
from videos import write_video


def pictures():
    size = (9, 7)
    for format in ("JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP"):
        yield from (saved(picture(mode, size), format) for mode in ("L", "RGB"))
        yield saved(picture("RGB", size), format, exif=exif(6))
    for format in ("PNG", "WEBP", "GIF", "TIFF"):
        yield saved(picture("RGBA", size), format, save_all=True, append_images=[picture("L", size).convert("RGBA")])
    yield saved(picture("CMYK", size), "JPEG", progressive=True, exif=exif(7, ">"))
    yield from (path.read_bytes() for path in HEIC_FOLDER.glob("*.heic"))

    palette = noise(16, 4).tobytes()
    yield bmp((8, 3), 8, bytes([3, 5, 0, 3, 1, 2, 3, 0, 0, 0, 0, 2, 3, 1, 0, 1]), 1, palette)
    yield bmp((8, -3), 4, bytes([2, 0x5A, 0, 4, 0x12, 0x34, 0, 0, 0, 2, 2, 1, 0, 1]), 2, palette)
    yield bmp((8, 3), 4, bytes(12), palette=palette[:48], header_bytes=12)
    yield bmp((2, 3), 16, bytes(12), 3, masks=(0xF800, 0x7E0, 0x1F))
    yield bmp((2, 3), 32, bytes(24), 3, masks=(0xFF0000, 0xFF00, 0xFF, 0xFF000000), header_bytes=124)

    for mode in ("1", "P", "LA", "CMYK", "YCbCr"):
        yield saved(picture(mode, size), "TIFF", compression="tiff_lzw", strip_size=40)
    yield saved(picture("RGB", size), "TIFF", big_tiff=True)
    for dtype in (np.uint8, np.uint16, np.uint32):
        for layout in ({}, {"planar": True}, {"tile": 16, "order": ">"}):
            yield tiff(noise(5, 18, 4, dtype=dtype), 2, {338: [1], 274: [7]}, **layout)
    for dtype, numbers in ((np.float16, 3), (np.float64, 3), (np.int16, 2)):
        yield tiff(noise(5, 3, 1, dtype=dtype), 1, {339: [numbers]})
    yield saved(picture("F", size), "TIFF", dpi=(2, 1), tiffinfo={42113: "-9"})

    yield from (saved(picture(mode, size), "PPM") for mode in ("1", "L", "RGB", "F"))
    yield from (b"P1 2 2 0110", b"P2 2 1 #\n65535 7 9", b"P7\nWIDTH 1\nHEIGHT 1\nDEPTH 2\nMAXVAL 999\nENDHDR\n\0a\0b")
    yield saved(picture("CMYK", size), "JPEG", icc_profile=INKS)
    yield saved(picture("L", size), "PNG", icc_profile=GREY)
    yield from (saved(picture("RGBA", size), format, icc_profile=PROPHOTO) for format in ("TIFF", "WEBP"))
    yield deep_png(noise(3, 4, 4, dtype=int), cICP=bytes([9, 16, 0, 1]))
    yield jxl(saved(picture("RGBA", size), "PNG"))
    yield from dicom()


def dicom():
    grey = noise(2, 32, 32, dtype=np.uint16) % 4
    for syntax in uid.UncompressedTransferSyntaxes + [uid.RLELossless, uid.JPEG2000Lossless]:
        yield saved_dicom(dataset(grey, bits=12, syntax=syntax))
    window = item(FrameVOILUTSequence=[item(WindowCenter=2, WindowWidth=9, VOILUTFunction="SIGMOID")])
    tables = {name: table(1, 12, range(9)) for name in ("ModalityLUTSequence", "VOILUTSequence")}
    for tags in ({"RescaleSlope": 2, "PerFrameFunctionalGroupsSequence": [window] * 2}, tables):
        yield saved_dicom(dataset(grey[:, :3, :4], "MONOCHROME1", **tags))
    yield saved_dicom(dataset(noise(3, 4, 3), "YBR_FULL", PlanarConfiguration=1))

    palette = dataset(noise(3, 4), "PALETTE COLOR")
    for name in ("Red", "Green", "Blue"):
        palette.add_new(f"{name}PaletteColorLookupTableDescriptor", "US", [8, 2, 8])
        palette.add_new(f"{name}PaletteColorLookupTableData", "OW", bytes(range(8)))
    yield saved_dicom(palette)
    yield segmented(np.uint16([0, 1, 9, 1, 3, 99, 2, 2, 0, 0]), entries=8)
    yield floating(noise(1, 36, 42, dtype=np.float32), FloatPixelPaddingValue=0, PixelSpacing=[1, 2])
    jpeg = dataset(noise(7, 9, 3), "YBR_FULL")
    jpeg.PixelData = encapsulate([saved(picture("RGB", (9, 7)), "JPEG")], 2)
    jpeg.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    yield saved_dicom(jpeg)


def recordings():
    fragments = {"muxer": {"movflags": "frag_keyframe+empty_moov"}}
    videos = [("a.mp4", "libx264", {}), ("b.mp4", "libx264", fragments), ("a.mkv", "libx264", {})]
    videos += [("a.mov", "libx265", {}), ("a.webm", "libvpx-vp9", {}), ("c.mp4", "mpeg4", {})]
    videos += [("a.ts", "libx264", {}), ("a.h264", "libx264", {}), ("a.flv", "flv", {})]
    videos += [
        (name, codec, {"max_b_frames": 2, "fps": 25}) for name, codec in (("a.avi", "mpeg4"), ("a.vob", "mpeg2video"))
    ]
    with tempfile.TemporaryDirectory() as folder:
        for name, codec, settings in videos:
            yield write_video(Path(folder, name), 6, codec, size=(32, 32), gop_size=4, **settings).read_bytes()
    yield wav(100)
    for kind in KINDS:
        yield recording(kind, 0.05, rate=16_000, layout="mono")
    yield recording("mp3", 0.05, rate=16_000, streamed=True)


def manifests():
    required = {"asset_id": "a.1", "sha256": "0f" * 32, "byte_size": 2**63 - 1}
    assets = [
        required | {"media_type": "image/png", "width": 640, "height": 480, "frames": 1, "version": 1},
        required | {"media_type": "application/dicom", "width": 2**31 - 1, "height": 2**31 - 1, "frames": None},
        required | {"media_type": "audio/wav", "duration_seconds": 1e-7},
        required | {"media_type": "application/pdf", "pages": 2, "duration_seconds": 3},
    ]
    yield from (json.dumps(some).encode() for some in (assets, assets[::2], assets[2:3]))


def safetensors():
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "weights"
        for dtype in ("F32", "BF16"):
            write_safetensors(file, {"a.weight": np.ones((2, 3), "<f4"), "b": np.ones(0, "<f4")}, dtype)
            yield file.read_bytes()


def event_stream():
    yield "\ufeff: hello\r\nretry: 50\r\nid: 1\r\nevent: é\r\ndata: a\r\ndata\r\n\r\nid: 2\rdata: [DONE]\r\r".encode()
    yield b'data: {"a": ["\\"", {"sequence_number": 9}], "sequence_number": 1}\n\ndata: {"sequence_number":2}\n\n'


def tables():
    text = 'image;label\r\n"a;""b"".jpg";caté\r\nc.jpg;"two\nlines"\r\n\r\n'
    yield from (text.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252"))
    yield from (b"image,n\na.jpg,1\nb.jpg,\n", b"sep=|\nimage|n\na.jpg|1\n", b"image\tn\na.jpg\t1")
    rows = [{"image": "a.jpg", "n": 1.5}, {"image": "é.jpg", "tags": ["x", {"y": None}]}]
    yield from (json.dumps(rows).encode(), "\n".join(map(json.dumps, rows)).encode())
    kinds = {"a": "worksheet", "b": "sharedStrings", "c": "styles"}
    links = "".join(f'<Relationship Id="{name}" Type="/{kind}" Target="{name}.xml"/>' for name, kind in kinds.items())
    parts = [
        '<w><workbookPr date1904="0"/><sheets><sheet name="S" r:id="a"/></sheets></w>',
        f"<r>{links}</r>",
        '<w><row r="1"><c r="A1" t="s"><v>0</v></c><c t="inlineStr"><is><t>n</t></is></c></row>'
        '<row><c t="str"><f>x</f><v>a.jpg</v></c><c r="B2" s="0"><v>45000.5</v></c><c t="b"><v>1</v></c></row>'
        '<row><c s="1"><v>7</v></c></row><mergeCell ref="B2:B3"/></w>',
        "<s><si><r><t>image_x000A_&amp;</t></r></si></s>",
        '<s><numFmts><numFmt numFmtId="164" formatCode="[h]0\\-_ 00;"/></numFmts>'
        '<cellXfs><xf numFmtId="14"/><xf numFmtId="164"/></cellXfs></s>',
    ]
    yield "\1".join(["#", *parts]).encode()


def archives():
    files = {"a/é.txt": "text " * 20, "b" * 120: ""}
    with tempfile.TemporaryDirectory() as folder:
        for form in (tarfile.GNU_FORMAT, tarfile.PAX_FORMAT):
            yield write_tar(Path(folder, "a.tar"), files, form).read_bytes()
        for limit in (10, zipfile.ZIP64_LIMIT):
            zipfile.ZIP64_LIMIT = limit
            for compression in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                yield write_zip(Path(folder, "a.zip"), files, compression).read_bytes()


def durations():
    yield from (b"2s", b" 0.5 s", b"250ms", b"1.5min", b"1h", b"3:30", b"1:02:03.5")


if __name__ == "__main__":
    for seeds in (pictures, recordings, manifests, safetensors, event_stream, tables, archives, durations):
        corpus = Path(sys.argv[1]) / seeds.__name__
        corpus.mkdir(parents=True, exist_ok=True)
        for index, data in enumerate(seeds()):
            (corpus / f"seed-{index}").write_bytes(data)
