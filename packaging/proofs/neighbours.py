"""Imports ommat before and after other packages, and uses them all: neighbours.py INPUTS MODULE..."""

import subprocess
import sys
from pathlib import Path

inputs, modules = Path(sys.argv[1]), sys.argv[2:]
dataset = inputs / "dataset"
video = str(dataset / "videos/observation.images.top/chunk-000/file-000.mp4")
table = str(dataset / "data/chunk-000/file-000.parquet")
# Each reaches libraries that the wheel has too. The dataset has 21 frames of 96 by 64 pixels.
USES = {
    "av": f"len(list(av.open({video!r}).decode(video=0))) == 21",
    "cv2": f"cv2.imdecode(cv2.imencode('.jpg', cv2.imread({str(inputs / 'example.png')!r}))[1], 1).ndim == 3",
    "pandas": f"len(pandas.read_parquet({table!r})) == 21",
    "pyarrow.parquet": f"pyarrow.parquet.read_table({table!r}).num_rows == 21",
    "ray": "ray.ObjectRef.nil().is_nil()",
    "sqlite3": "sqlite3.connect(':memory:').execute('select 1').fetchone() == (1,)",
    "ssl": "ssl.create_default_context().get_ciphers()",
    "torch": "torch.ones(9, 9).mm(torch.ones(9, 9)).sum() == 729",
    "torchcodec.decoders": f"torchcodec.decoders.VideoDecoder({video!r})[20].shape == (3, 64, 96)",
    "ommat": f"len(list(ommat.FrameStream({str(dataset)!r}))) == 21 == ommat.label({str(dataset)!r}, prompt='Open?', "
    f"model={str(inputs / 'models/vision')!r}, max_tokens=1, cameras='observation.images.top', out=out).answered",
}

# Some packages open their libraries to all the others; the last two orders do that to every one.
orders = [["ommat", *modules], [*reversed(modules), "ommat"]]
for number, order in enumerate(orders * 2):
    script = f"import os, sys; out = 'labels-{number}'\n"
    for module in order:
        is_global = number >= len(orders) and module in ("ommat", "pyarrow.parquet", "sqlite3", "ssl")
        script += f"sys.setdlopenflags(os.RTLD_NOW | {'os.RTLD_GLOBAL' if is_global else 0}); import {module}\n"
    script += "".join(f"assert {USES[module]}, {module!r}\n" for module in order)
    subprocess.run([sys.executable, "-I", "-c", script], check=True)
print(f"ommat works before and after {', '.join(modules)}")
