"""Uses an installed ommat as the manual does, with nothing else but NumPy: use.py INPUTS SAMPLES [--quick]

INPUTS is the folder that packaging/check prepares. The command must be beside this Python. --quick leaves out the
real model.
"""

import base64
import json
import re
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import numpy as np
import ommat

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
REAL = ["--model", MODEL, "--threads", "1", "--detail", "low", "--max-tokens", "12"]
QUESTION = "What is in this picture?"
COMMAND = Path(sys.executable).with_name("ommat")
inputs, samples = map(Path, sys.argv[1:3])
picture, tiny, embedder = inputs / "example.png", inputs / "models/vision", inputs / "models/siglip"


def command(*words: object) -> str:
    return subprocess.run([COMMAND, *map(str, words)], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def generate() -> None:
    said = command("generate", *REAL, "--image", picture, QUESTION)
    also = ommat.Model(MODEL, threads=1).generate(QUESTION, images=picture, detail="low", max_tokens=12)
    assert "house" in said and str(also).strip() == said, (said, also)


def read_a_pdf() -> None:
    pdf = samples / "pdf/google-doc-document.pdf"
    said = command("generate", *REAL, "--file", pdf, "What is the title?")
    assert "example document" in said.lower(), said


def label_pages() -> None:
    Path("pdfs").mkdir()
    shutil.copy(samples / "pdf/pdflatex-4-pages.pdf", "pdfs")
    assert ommat.label("pdfs", prompt="Title?", model=tiny, max_tokens=1, out="pages").answered == 4


def label_and_export() -> None:
    command("export", inputs / "dataset", "--to", "part", "--format", "lerobot", "--episodes", 1)
    frames = len(list(ommat.FrameStream("part")))
    labels = ommat.label("part", prompt="Open?", choices=["yes", "no"], model=tiny, out="labels")
    assert labels.answered >= frames > 0 and not labels.failed, labels


def embed() -> None:
    command("embed", samples / "dicom", "--embedder", embedder, "--limit", 3, "--out", "index")
    [best] = ommat.search("index", image=samples / "dicom/CT_small.dcm", top=1)
    assert best.id.endswith("CT_small.dcm"), best
    pictures = [picture, *(next(samples.glob(f"image-formats/*/*.{kind}")) for kind in ("avif", "heic"))]
    assert np.allclose(np.linalg.norm(ommat.Embedder(embedder).images(pictures), axis=1), 1, atol=1e-3)


def serve() -> None:
    url = "data:image/png;base64," + base64.b64encode(picture.read_bytes()).decode()
    content = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": QUESTION}]
    body = json.dumps({"model": str(tiny), "messages": [{"role": "user", "content": content}], "max_tokens": 3})
    with subprocess.Popen(
        [COMMAND, "serve", "--model", tiny, "--port", "0"], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            found = next(filter(None, (re.search(r"listening on (http\S+)", line) for line in server.stderr or [])))
            headers = {"content-type": "application/json"}
            request = urllib.request.Request(f"{found[1]}/v1/chat/completions", body.encode(), headers)
            assert json.load(urllib.request.urlopen(request))["usage"]["completion_tokens"] > 0
        finally:
            server.terminate()


steps = [label_pages, label_and_export, embed, serve] + ([] if "--quick" in sys.argv else [generate, read_a_pdf])
for step in steps:
    step()
print(f"on Python {sys.version.split()[0]}, these work:", ", ".join(step.__name__ for step in steps))
