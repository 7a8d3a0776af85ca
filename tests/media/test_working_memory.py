"""What a header says that decoding takes, against the process's own peak."""

import subprocess

import numpy as np
import pytest
from icc_profiles import INKS, PROPHOTO
from PIL import Image
from pydicom import uid
from videos import scene, write_video

from .pictures import deep_png, jxl
from .test_dicom import dataset, saved

PIXELS = scene(0, 1600, 1200)
PICTURES = {
    "baseline.jpg": ("RGB", {}),
    "progressive.jpg": ("RGB", {"progressive": True, "subsampling": 0}),
    "ink.jpg": ("CMYK", {"progressive": True}),
    "alpha.png": ("RGBA", {"compress_level": 1}),
    "lossless.webp": ("RGBA", {"lossless": True, "method": 0, "quality": 0}),
    "lossy.webp": ("RGB", {"method": 0}),
    "one-strip.tiff": ("RGBA", {"compression": "tiff_lzw", "strip_size": 1 << 30}),
    "fax.tiff": ("1", {"compression": "group4", "dpi": (204, 98)}),
    "float.tiff": ("F", {}),
    "press.jpg": ("CMYK", {"icc_profile": INKS}),
    "wide-gamut.webp": ("RGB", {"method": 0, "icc_profile": PROPHOTO}),
    "plain.ppm": ("RGB", {}),
    "luma.tiff": ("YCbCr", {"compression": "packbits"}),
}


@pytest.fixture
def check(build):
    if build.name.endswith("san"):
        pytest.skip("the sanitizers hold memory of their own")

    def measure(path, slack=8):
        said, took = map(int, subprocess.check_output([build / "media_tool", "memory", path]).split())
        print(f"said {said}, took {took}")
        assert said / slack < took <= said

    return measure


@pytest.mark.parametrize("name", PICTURES)
def test_pictures(check, tmp_path, name):
    mode, options = PICTURES[name]
    picture = Image.fromarray(np.dstack([PIXELS, PIXELS[..., 0]])).convert(mode)
    picture.save(tmp_path / name, **options)
    check(tmp_path / name)


@pytest.mark.parametrize("distance", ["0", "1"])
def test_jpeg_xl(check, tmp_path, distance):
    (tmp_path / "file").write_bytes(jxl(deep_png(PIXELS[:800, :1000].astype(int) * 257), "-distance", distance))
    check(tmp_path / "file", slack=16)  # the header does not show that there are no layers or passes


def test_avif(check, avif, tmp_path):
    (tmp_path / "file").write_bytes(avif(Image.fromarray(np.dstack([PIXELS, PIXELS[..., 0]])[:600, :800])))
    check(tmp_path / "file")


@pytest.mark.parametrize(
    "syntax", [uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.JPEG2000Lossless]
)
def test_dicom(check, tmp_path, syntax):
    (tmp_path / "file").write_bytes(saved(dataset(PIXELS[..., 0].astype(np.uint16), syntax=syntax)))
    check(tmp_path / "file")


def test_video_with_the_most_references(check, tmp_path):
    options = {"preset": "ultrafast", "x264-params": "ref=16:scenecut=0"}
    check(write_video(tmp_path / "a.mp4", [PIXELS[:720, :1280]] * 20, size=(1280, 720), gop_size=99, options=options))
