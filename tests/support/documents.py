"""PDFs written object by object, TIFFs with pages, and what pypdfium2 makes of a page."""

import io
import zlib

import numpy as np
import pypdfium2
from labelling import SIZE
from PIL import Image
from robot_datasets import draw_index

HELVETICA = "/Resources << /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >>"


def stream(content, entries=""):
    content = content.encode() if isinstance(content, str) else content
    return f"<< /Length {len(content)} {entries} >>\nstream\n".encode() + content + b"\nendstream"


class Pdf:
    """Objects 1 and 2 are the catalogue and the list of pages."""

    def __init__(self):
        self.objects, self.pages = [], []

    def add(self, content):
        self.objects.append(content)
        return f"{len(self.objects) + 2} 0 R"

    def page(self, content, size=(48, 32), entries=HELVETICA):
        box = f"/MediaBox [0 0 {size[0]} {size[1]}]"
        self.pages.append(
            self.add(f"<< /Type /Page /Parent 2 0 R {box} /Contents {self.add(stream(content))} {entries} >>")
        )
        return self

    def scan(self, samples, width, height, entries="/ColorSpace /DeviceRGB /Filter /FlateDecode", size=(48, 32)):
        """A page that one picture fills."""
        about = f"/Subtype /Image /Width {width} /Height {height} /BitsPerComponent 8 {entries}"
        resources = f"/Resources << /XObject << /I {self.add(stream(samples, about))} >> >>"
        return self.page(f"{size[0]} 0 0 {size[1]} 0 0 cm /I Do", size, resources)

    def bytes(self, catalogue=""):
        tree = f"<< /Type /Pages /Count {len(self.pages)} /Kids [{' '.join(self.pages)}] >>"
        file, places = bytearray(b"%PDF-1.7\n"), []
        for number, content in enumerate([f"<< /Type /Catalog /Pages 2 0 R {catalogue} >>", tree, *self.objects], 1):
            places.append(len(file))
            file += b"%d 0 obj\n%s\nendobj\n" % (number, content.encode() if isinstance(content, str) else content)
        index = f"xref\n0 {len(places) + 1}\n0000000000 65535 f \n" + "".join(f"{at:010} 00000 n \n" for at in places)
        trailer = f"trailer\n<< /Size {len(places) + 1} /Root 1 0 R >>\nstartxref\n{len(file)}\n%%EOF\n"
        return bytes(file) + (index + trailer).encode()


def numbered_pdf(numbers):
    """Each page shows its number as `labelling.shown` reads it."""
    pdf = Pdf()
    for number in numbers:
        pdf.scan(zlib.compress(draw_index(number, 0, SIZE).tobytes()), *SIZE)
    return pdf.bytes()


def tiff_of(pages, **options):
    pages[0].save(file := io.BytesIO(), "TIFF", save_all=True, append_images=pages[1:], **options)
    return file.getvalue()


def numbered_tiff(numbers, **options):
    return tiff_of([Image.fromarray(draw_index(number, 0, SIZE)) for number in numbers], **options)


def endless_pdf():
    """Its second page is filled with a pattern that is filled ten times with the next, twelve deep."""
    pdf = Pdf().page("0 0 9 9 re f")
    inner, content = "", "0 0 48 32 re f"
    for _ in range(12):
        about = (
            f"/PatternType 1 /PaintType 1 /TilingType 1 /BBox [0 0 48 32] /XStep 48 /YStep 32 /Resources << {inner} >>"
        )
        inner = f"/Pattern << /P {pdf.add(stream(content, about))} >>"
        content = "/Pattern cs /P scn " + "0 0 48 32 re f " * 10
    return pdf.page(content, entries=f"/Resources << {inner} >>").bytes()


def as_pdfium_draws(file, page, size):
    """The page, counted from 1, with that (width, height)."""
    pdf = pypdfium2.PdfDocument(file)
    pdf.init_forms()
    opened = pdf[page - 1]
    scale = min(pixels / points for pixels, points in zip(size, opened.get_size(), strict=True))
    return np.asarray(opened.render(scale=scale * (1 - 1e-9)).to_pil().convert("RGB"))
