"""Writes numbered pictures in the forms in which datasets are published."""

import io
import json
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
from labelling import SIZE
from PIL import Image
from robot_datasets import draw_index

HF_IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


def picture(number, form="PNG"):
    file = io.BytesIO()
    Image.fromarray(draw_index(number, 0, SIZE)).save(file, form)
    return file.getvalue()


def stored(number):
    return {"bytes": picture(number), "path": f"{number}.png"}


def contents(files):
    """A number stands for the picture that shows it."""
    for name, content in files.items():
        content = picture(content) if isinstance(content, int) else content
        yield name, content.encode() if isinstance(content, str) else content


def placed(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_folder(folder, files):
    for name, content in contents(files):
        placed(folder / name).write_bytes(content)
    return folder


def write_tar(path, files, form=tarfile.PAX_FORMAT):
    with tarfile.open(placed(path), "w", format=form) as tar:
        for name, content in contents(files):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return path


def write_zip(path, files, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(placed(path), "w", compression) as archive:
        for name, content in contents(files):
            archive.writestr(name, content)
    return path


def write_shard(path, numbers, classes=("even", "odd"), **columns):
    """As `datasets` writes pictures with a ClassLabel."""
    columns = {"label": [number % 2 for number in numbers]} | columns
    table = pa.table({"image": pa.array(map(stored, numbers), HF_IMAGE), **columns})
    features = {"label": {"names": classes, "_type": "ClassLabel"}, "image": {"_type": "Image"}}
    table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    pq.write_table(table, placed(path), row_group_size=2)
    return path
