"""Draws docs/example.png, the picture in the README's first command: ./run python scripts/draw_example.py"""

from pathlib import Path

from PIL import Image, ImageDraw

SIZE = (480, 360)
SMOOTHING = 4


def draw_house() -> Image.Image:
    picture = Image.new("RGB", (SIZE[0] * SMOOTHING, SIZE[1] * SMOOTHING), "#9fd3f5")
    pen = ImageDraw.Draw(picture)

    def at(*coordinates: int) -> list[int]:
        return [value * SMOOTHING for value in coordinates]

    pen.rectangle(at(0, 270, 480, 360), "#5aa843")
    pen.ellipse(at(385, 25, 450, 90), "#ffd633")
    pen.rectangle(at(225, 85, 248, 140), "#6b3f2a")
    pen.rectangle(at(80, 165, 270, 295), "#f6ecd5")
    pen.polygon(at(58, 168, 175, 75, 292, 168), "#c62f28")
    pen.rectangle(at(155, 218, 195, 295), "#6b3f2a")
    pen.ellipse(at(185, 256, 190, 261), "#ffd633")
    for left in (98, 214):
        pen.rectangle(at(left, 192, left + 38, 230), "#5b9bd5", "#6b3f2a", 2 * SMOOTHING)
        pen.line(at(left + 19, 192, left + 19, 230), "#6b3f2a", 2 * SMOOTHING)
        pen.line(at(left, 211, left + 38, 211), "#6b3f2a", 2 * SMOOTHING)
    pen.rectangle(at(368, 215, 388, 300), "#6b3f2a")
    for left, top in ((322, 165), (368, 165), (345, 125)):
        pen.ellipse(at(left, top, left + 68, top + 68), "#2e7d32")
    return picture.resize(SIZE, Image.Resampling.BOX)


if __name__ == "__main__":
    draw_house().save(Path(__file__).resolve().parent.parent / "docs" / "example.png", optimize=True)
