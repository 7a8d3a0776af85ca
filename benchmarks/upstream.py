"""Jobs through a real llama-server, on pictures that it would misread or refuse as they are stored."""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from harness.llama import llama_server, untiled_projector
from harness.report import note, print_machine, print_table
from harness.setting import BUILD, MODEL
from PIL import Image, ImageDraw, ImageFont

PROMPT = "What word is written in this picture?"
FORMS = {"window": "JPEG, stored upside down", "market": "WebP", "bridge": "PNG, transparent"}
ORIENTATION = 0x0112


def sign(word: str) -> Image.Image:
    """Black on nothing."""
    picture = Image.new("RGBA", (512, 512))
    ImageDraw.Draw(picture).text((256, 256), word, "black", ImageFont.load_default(110), anchor="mm")
    return picture


def write_signs(folder: Path) -> None:
    folder.mkdir()
    white = Image.new("RGBA", sign("").size, "white")
    on_white = {word: Image.alpha_composite(white, sign(word)).convert("RGB") for word in FORMS}
    upside_down = Image.Exif()
    upside_down[ORIENTATION] = 3
    on_white["window"].rotate(180).save(folder / "window.jpg", exif=upside_down)
    on_white["market"].save(folder / "market.webp")
    sign("bridge").save(folder / "bridge.png")


def label(source: Path, url: str, *flags: str) -> dict[str, dict[str, Any]]:
    """Each word's row."""
    with tempfile.TemporaryDirectory() as out:
        command = [str(BUILD / "ommat"), "label", str(source), "--prompt", PROMPT, "--out", out, "--upstream", url]
        subprocess.run([*command, "--stall-timeout", "3600", *flags], check=True, stdout=subprocess.DEVNULL)
        return {Path(row["id"]).stem: row for row in pq.read_table(f"{out}/labels.parquet").to_pylist()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--llama-server", type=Path, help="an installed one; by default one is built")
    options = parser.parse_args()
    print_machine()
    print(MODEL)
    serving = llama_server(options.threads, "-fa", "off", program=options.llama_server, projector=untiled_projector())
    with tempfile.TemporaryDirectory() as folder, serving as server:
        write_signs(signs := Path(folder) / "signs")
        note("free text")
        free = label(signs, server.url, "--max-tokens", "16")
        note("choices")
        chosen = label(signs, server.url, "--choices", ",".join(["garden", *FORMS]))

    rows = []
    for word, form in FORMS.items():
        figures = [chosen[word][name] for name in ("probability", "choices_mass")]
        shown = ["none" if figure is None else f"{figure:.3f}" for figure in figures]
        rows.append([word, form, free[word]["answer"], chosen[word]["answer"], *shown])
    print_table(["Word", "File", "Free text", "Choice", "Its probability", "Mass of the choices"], *rows)
    for word in FORMS:
        if (
            word not in free[word]["answer"].lower()
            or chosen[word]["answer"] != word
            or not chosen[word]["probability"]
        ):
            raise RuntimeError(f"'{word}' was misread, or has no probability")


if __name__ == "__main__":
    main()
