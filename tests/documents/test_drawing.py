"""A page's size, pixels and text, against pypdfium2 and Pillow."""

import io
import subprocess

import numpy as np
import pypdfium2
import pytest
from documents import HELVETICA, Pdf, as_pdfium_draws, stream, tiff_of
from PIL import Image, ImageSequence

WORDS = "BT /F 9 Tf 4 18 Td (Hello) Tj ET 1 0 0 rg 2 2 20 6 re f"


@pytest.fixture
def draw(build, saved, tmp_path):
    """Gives each page's pixels and text."""

    def run(file, detail="auto"):
        command = [build / "document_tool", saved("document", file), detail, tmp_path]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        sizes = [tuple(map(int, line.split())) for line in done.stdout.splitlines()]
        return [
            (
                np.fromfile(tmp_path / f"{n}.rgb", np.uint8).reshape(height, width, 3),
                (tmp_path / f"{n}.txt").read_text(),
            )
            for n, (width, height) in enumerate(sizes, 1)
        ]

    return run


def assert_is_pdfiums(pages, file):
    oracle = pypdfium2.PdfDocument(file)
    assert len(pages) == len(oracle)
    for number, (pixels, text) in enumerate(pages, 1):
        assert np.array_equal(pixels, as_pdfium_draws(file, number, pixels.shape[1::-1]))
        expected = oracle[number - 1].get_textpage().get_text_range().replace("\ufffe", "")
        assert text == "".join(letter for letter in expected if letter >= " " or letter in "\n\t")


def test_the_samples_are_drawn_as_pypdfium2_draws_them(draw, samples):
    files = [file for file in sorted((samples / "pdf").glob("*.pdf")) if "password" not in file.name]
    assert len(files) >= 10
    for file in files:
        assert_is_pdfiums(draw(file.read_bytes(), "low"), file.read_bytes())


def test_rotation_crops_annotations_and_form_fields_are_shown(draw):
    pdf = Pdf().page(WORDS)
    for entries in ("/Rotate 90", "/Rotate 180", "/CropBox [0 0 24 16]"):
        pdf.page(WORDS, entries=f"{HELVETICA} {entries}")
    look = pdf.add(stream("0 0 1 rg 0 0 9 9 re f", "/Subtype /Form /BBox [0 0 9 9]"))
    pdf.page("", entries=f"/Annots [<< /Subtype /Stamp /Rect [0 0 48 32] /AP << /N {look} >> >>]")
    field = pdf.add(
        "<< /Type /Annot /Subtype /Widget /FT /Tx /T (a) /V (42) /Rect [0 0 48 32] /DA (/Helv 20 Tf 0 g) >>"
    )
    pdf.page("", entries=f"/Annots [{field}]")
    file = pdf.bytes(f"/AcroForm << /Fields [{field}] /NeedAppearances true >>")
    pages = draw(file)
    assert_is_pdfiums(pages, file)
    assert [pixels.shape[:2] for pixels, _ in pages[:4]] == [(267, 400), (400, 267), (267, 400), (134, 200)]
    assert pages[0][1] == "Hello" and tuple(pages[0][0][220, 100]) == (255, 0, 0)
    assert tuple(pages[4][0][100, 100]) == (0, 0, 255) and pages[5][0].min() == 0


@pytest.mark.parametrize(
    ("points", "detail", "pixels"),
    [
        ((612, 792), "auto", (1583, 2048)),
        ((612, 792), "high", (1583, 2048)),
        ((792, 612), "low", (1024, 792)),
        ((200, 800), "auto", (768, 3072)),
        ((1500, 750), "auto", (2048, 1024)),
        ((1500, 750), "high", (3000, 1500)),
        ((14400, 1), "high", (4096, 1)),
        ((72, 36), "auto", (600, 300)),
    ],
)
def test_a_pages_size_follows_the_detail(draw, points, detail, pixels):
    ((drawn, _),) = draw(Pdf().page(WORDS, points).bytes(), detail)
    assert drawn.shape[1::-1] == pixels


@pytest.mark.parametrize("options", [{}, {"compression": "tiff_lzw"}, {"compression": "tiff_adobe_deflate"}])
def test_a_tiffs_pages_may_differ_in_size_and_kind(draw, options):
    noise = np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8)
    kinds = [("RGB", (50, 40)), ("1", (33, 7)), ("L", (9, 40)), ("P", (20, 20))]
    file = tiff_of([Image.fromarray(noise).resize(size).convert(mode) for mode, size in kinds], **options)
    expected = [np.asarray(page.convert("RGB")) for page in ImageSequence.Iterator(Image.open(io.BytesIO(file)))]
    for (pixels, text), wanted in zip(draw(file), expected, strict=True):
        assert np.array_equal(pixels, wanted) and text == ""
