"""Runs the manual's examples, with a tiny model under the real ones' names and local stand-ins for remote data."""

import base64
import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pydicom
import pytest
from documents import numbered_pdf
from labelling import write_photos, write_picture
from manual import BLOCK, PAGES
from published import write_folder, write_shard, write_tar, write_zip
from recordings import wav
from robot_datasets import Camera, Spec, write_dataset
from scripted_models import write_scripted_model
from servers import Server
from tiny_models import write_model
from videos import write_video

# These install packages or need a cluster: packaging/check and test_ray.py do the same.
RUNNABLE = [page for page in PAGES if BLOCK.search(page.read_text()) and page.stem not in ("installing", "ray")]

# A server is stopped as soon as it listens, and the tests do not start themselves.
RUN = """#!/usr/bin/env bash
case $1 in
  test) ;;
  python) exec "$PYTHON" "${@:2}" ;;
  review) (($# == 2)) || exec "$OMMAT" "$@" ;&
  serve) : >serve.log # or an earlier server's line may be read before this one has started
    "$OMMAT" "$@" --port 0 2>>serve.log &
    until grep -q "listening on" serve.log; do kill -0 $! || { cat serve.log >&2; exit 1; }; sleep 0.02; done
    kill $! && wait $! ;;
  *) exec "$OMMAT" "$@" ;;
esac
"""


def write_dicom(path, frames):
    scan = pydicom.Dataset()
    scan.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    scan.set_pixel_data(np.arange(frames * 256, dtype=np.uint16).reshape(frames, 16, 16).squeeze(), "MONOCHROME2", 16)
    scan.save_as(path, enforce_file_format=True)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Every file that an example names."""
    home = tmp_path_factory.mktemp("examples")
    model = write_model(home / "HuggingFaceTB/SmolVLM2-500M-Video-Instruct", "vision")
    config = json.loads((model / "config.json").read_text())
    config["text_config"]["max_position_embeddings"] = 8192
    (model / "config.json").write_text(json.dumps(config))
    for name in ("SmolVLM-256M-Instruct", "SmolLM2-135M-Instruct"):
        model.with_name(name).symlink_to(model)
    write_scripted_model(home / "ibm-granite/granite-docling-258M")
    write_model(home / "google/siglip2-base-patch16-224", "siglip")

    pictures = (
        "before.jpg after.jpg receipt.png shirt.jpg cat.jpg cats.jpg photo.jpg parcel.jpg scan.png docs/example.png"
    )
    for number, name in enumerate([*pictures.split(), "clothing/dress/1.png", "clothing/shirt/1.png"]):
        write_picture(home / name, number)
    write_photos(home / "photos", 3)
    write_shard(home / "garments/data/train-00000-of-00001.parquet", range(2))
    write_tar(home / "shards/000000.tar", {"0.png": 0, "0.json": '{"caption": "a shirt"}'})
    write_zip(home / "pets.zip", {"train/cat/0.png": 0, "train/dog/1.png": 1})
    write_video(home / "walk.mp4", 45, fps=1)
    write_video(home / "match.mkv", 64, fps=1, times=range(0, 640_000, 10_000))
    write_dicom(home / "chest.dcm", 1)
    write_dicom(home / "series.dcm", 3)
    write_folder(home, {"report.pdf": numbered_pdf(range(4)), "invoices/1.pdf": numbered_pdf(range(2))})
    (home / "talk.wav").write_bytes(wav(1600))
    write_dataset(home / "robot", Spec([4] * 10, fps=10, cameras=[Camera(), Camera("observation.image")]))
    (home / "stock.csv").write_text("image,colour,product\nshirt.jpg,red,shirt\n")
    (home / "cases.csv").write_text("id,image,prompt,expected,scorer\ndress/1.png,shirt.jpg,What is it?,^,regex\n")
    (home / "team.toml").write_text('[[keys]]\nname = "team"\nkey_env = "TEAM_KEY"\n')
    (home / "my_script.py").write_text("import ommat\n")
    (home / "run").write_text(RUN)
    (home / "run").chmod(0o755)
    return home


@pytest.fixture(scope="module")
def server(build, home):
    model, embedder = home / "HuggingFaceTB/SmolVLM2-500M-Video-Instruct", home / "google/siglip2-base-patch16-224"
    server = Server(build / "ommat", home, "--model", model, "--embedder", embedder)
    yield server
    server.stop()


def made_local(example, home, server):
    parcel = "data:image/jpeg;base64," + base64.b64encode((home / "parcel.jpg").read_bytes()).decode()
    for pattern, local in [
        (r"hf://datasets/owner/garments", "garments"),
        (r"(hf://datasets|s3:/|~/datasets)/[\w/-]+", "robot"),
        (r'(?<=")https://example.com/parcel.jpg', parcel),
        (r"https://example.com/", ""),
        (r"http://(127.0.0.1|gpu-1):8000", server.url),
        (r"http://gpu-2:8000", server.url.replace("127.0.0.1", "localhost")),
        (r"0\.0\.0\.0", "127.0.0.1"),
        (r"/shared/labels", "shared-labels"),
        (r'"=", "yes"(.*)0\.8', r'"!=", ""\g<1>0.4'),  # random weights are never that sure
        (r"model=model,", "model=client.models.list().data[0].id,"),
        (r"all_states\)", "[state])"),
    ]:
        example = re.sub(pattern, local, example)
    assert not re.search(r"://(?!127\.0\.0\.1:|localhost:)", example), "an example would leave this machine"
    return example


def marked(page):
    needs_torch = any("torch" in text for _, text in BLOCK.findall(page.read_text()))
    return pytest.param(page, marks=[pytest.mark.extras] if needs_torch else [])


@pytest.mark.parametrize("page", [marked(page) for page in RUNNABLE], ids=lambda page: page.stem)
def test_examples_run(page, build, home, server, tmp_path):
    shutil.copytree(home, tmp_path, symlinks=True, dirs_exist_ok=True)  # pages reuse the names of their outputs
    variables = {"OMMAT": str(build / "ommat"), "PYTHON": sys.executable, "PATH": f"{build}:{os.environ['PATH']}"}
    variables |= {"HF_HUB_OFFLINE": "1", "SLURM_ARRAY_TASK_ID": "0", "TEAM_KEY": "sk-0123456789abcdef0123"}
    for language, shell in [("sh", ["bash", "-euxc"]), ("python", [sys.executable, "-c"])]:
        script = "".join(text for kind, text in BLOCK.findall(page.read_text()) if kind == language)
        if build.name.endswith("san") and re.search(r"import ommat|run python", script):
            pytest.skip("the Python package is not built with sanitizers")
        command = [*shell, made_local(script, home, server)]
        done = subprocess.run(command, cwd=tmp_path, env=os.environ | variables, capture_output=True, timeout=600)
        assert done.returncode == 0, done.stderr.decode(errors="replace")[-3000:]
