"""What a header says that decoding takes, against the process's own peak."""

import subprocess

import numpy as np
import pytest
from PIL import Image
from pydicom import uid
from videos import scene, write_video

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
    "luma.tiff": ("YCbCr", {"compression": "packbits"}),
}


@pytest.fixture
def check(build):
    if build.name.endswith("san"):
        pytest.skip("the sanitizers hold memory of their own")

    def measure(path):
        said, took = map(int, subprocess.check_output([build / "media_tool", "memory", path]).split())
        print(f"said {said}, took {took}")
        assert said / 8 < took <= said

    return measure


@pytest.mark.parametrize("name", PICTURES)
def test_pictures(check, tmp_path, name):
    mode, options = PICTURES[name]
    picture = Image.fromarray(np.dstack([PIXELS, PIXELS[..., 0]])).convert(mode)
    picture.save(tmp_path / name, **options)
    check(tmp_path / name)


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
