"""Lets a list or a DataFrame be a job's source, by saving it as a table in the job's folder."""

import contextlib
import filecmp
import io
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from ommat import _checks, _media
from ommat.errors import BadInputError


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


Source: TypeAlias = _checks.Location | Iterable[Any] | ArrowStream

# In the saved table's metadata. Its relative paths start there, and not at the table's own folder.
_FOLDER_KEY = b"ommat.paths_start_at"


def arrow() -> Any:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as missing:
        raise ImportError("lists and tables need pyarrow; install it with pip install pyarrow") from missing
    return pyarrow


def native_file(path: os.PathLike[str], mode: str = "rb") -> Any:
    """Arrow's threads may let go of a Python file after a read has returned, which aborts a Python that is exiting."""
    return arrow().OSFile(os.fsencode(path), mode)


@contextlib.contextmanager
def saved(source: Source, out: _checks.Location) -> Iterator[_checks.Location]:
    """The location of `source`. If the job is refused, its folder gets the earlier table back."""
    if isinstance(source, str | os.PathLike):
        yield source
        return
    folder = os.fsdecode(_checks.location("out", out))
    if "://" in folder:
        raise _checks.wrong("out", folder, "a folder on this machine, where the list or table can be saved")
    table = _table_of(source)
    if table.num_rows == 0:
        raise BadInputError("source has no items; give a list or a table with at least one")
    file = Path(folder, "source.parquet")
    if file.exists() and not _is_saved_source(file):
        raise BadInputError(f"{file}: would be replaced by the list or table; move it, or give another out")

    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".source-", dir=folder) as drafts:
        draft, earlier = Path(drafts, "new"), Path(drafts, "earlier")
        _write(table, draft)
        # Left alone if it is the same, since other shards may be reading it.
        is_new = not file.exists() or not filecmp.cmp(draft, file, shallow=False)
        if is_new:
            with contextlib.suppress(FileNotFoundError):
                file.replace(earlier)
            draft.replace(file)
        try:
            yield file
        except (BadInputError, TypeError):
            if is_new and earlier.exists():
                earlier.replace(file)
            elif is_new:
                file.unlink()
            raise


def _is_saved_source(file: Path) -> bool:
    try:
        with native_file(file) as stream:
            return _FOLDER_KEY in (arrow().parquet.read_metadata(stream).metadata or {})
    except (OSError, ValueError):
        return False


def _write(table: Any, file: Path) -> None:
    own = {b"ommat.version": b"1", _FOLDER_KEY: os.getcwdb()}
    table = table.replace_schema_metadata((table.schema.metadata or {}) | own)
    # One row is read by reading its group from the start, and a row may hold a picture.
    rows = min(max(table.num_rows * 2**22 // max(table.nbytes, 1), 1), 2**16)
    with native_file(file, "wb") as stream:
        arrow().parquet.write_table(table, stream, row_group_size=rows)


def _table_of(source: Any) -> Any:
    if (pandas := sys.modules.get("pandas")) and isinstance(source, pandas.DataFrame):
        named = [name for name in source.index.names if name is not None and name not in source.columns]
        return _table_of_columns((source.reset_index(named) if named else source).items())
    if (datasets := sys.modules.get("datasets")) and isinstance(source, datasets.Dataset):
        return source.with_format("arrow")[:]
    if isinstance(source, Mapping):
        return _table_of_columns((name, _checks.items(f"source[{name!r}]", cells)) for name, cells in source.items())
    # A single column has the stream too.
    if hasattr(source, "__arrow_c_stream__") and (hasattr(source, "columns") or hasattr(source, "schema")):
        return arrow().table(source)
    if isinstance(source, bytes) or not isinstance(source, Iterable) or getattr(source, "ndim", 1) not in (1, 4):
        raise _checks.wrong("source", source, "a path, a URL, a list of files or pictures, or a DataFrame")

    items = [item.as_py() if isinstance(item, arrow().Scalar) else item for item in source]
    if items and all(isinstance(item, Mapping) and item.keys() != {"bytes", "path"} for item in items):
        names = dict.fromkeys(name for item in items for name in item)
        return _table_of_columns((name, [item.get(name) for item in items]) for name in names)
    return arrow().table({"image": _files_column("source", items)})


def _table_of_columns(columns: Iterable[tuple[object, Any]]) -> Any:
    arrays = [(str(name), _column(f"source[{name!r}]", cells)) for name, cells in columns]
    if len({len(array) for _, array in arrays}) > 1:
        lengths = ", ".join(f"{name} has {len(array)}" for name, array in arrays)
        raise BadInputError(f"source has columns of different lengths ({lengths}); give a cell for each row")
    return arrow().table([array for _, array in arrays], names=[name for name, _ in arrays])


def _column(name: str, cells: Any) -> Any:
    if getattr(cells, "dtype", "object") == "object" and any(map(_holds_files, cells)):
        return _files_column(name, cells)
    try:
        return arrow().array(cells, from_pandas=True)
    except (ValueError, TypeError, OverflowError, NotImplementedError):  # several types, as in a spreadsheet's column
        return arrow().array(
            [None if _is_missing(cell) else os.fsencode(str(cell)).decode(errors="replace") for cell in cells]
        )


def _is_missing(cell: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return cell is None or (isinstance(cell, float) and cell != cell) or (pandas is not None and cell is pandas.NA)


def _is_picture(cell: Any) -> bool:
    if (pillow := sys.modules.get("PIL.Image")) and isinstance(cell, pillow.Image):
        return True
    return getattr(cell, "ndim", 0) == 3 or (getattr(cell, "ndim", 0) == 2 and str(cell.dtype).endswith("uint8"))


def _holds_files(cell: Any) -> bool:
    if isinstance(cell, list | tuple):
        return any(map(_holds_files, cell[:1]))
    return isinstance(cell, os.PathLike) or hasattr(cell, "read") or _is_picture(cell)


def _files_column(name: str, cells: Iterable[Any]) -> Any:
    """In the form of Hugging Face's pictures, which holds a path or a file's bytes."""
    pa = arrow()
    rows = [
        [] if _is_missing(cell) else [_stored(f"{name}[{place}]", one) for one in _several(cell)]
        for place, cell in enumerate(cells)
    ]
    kind = pa.struct([("bytes", pa.large_binary()), ("path", pa.string())])
    if any(len(row) > 1 for row in rows):
        return pa.array(rows, pa.list_(kind))
    return pa.array([row[0] if row else None for row in rows], kind)


def _several(cell: Any) -> Iterable[Any]:
    return cell if isinstance(cell, list | tuple) else [cell]


def _stored(name: str, value: Any) -> Mapping[str, Any]:
    if isinstance(value, Mapping) and value.keys() == {"bytes", "path"}:
        return value
    [(_, is_content, data, size)] = _media.given(name, value)
    if size is not None:
        from PIL import Image

        Image.frombytes("RGB", size, data).save(png := io.BytesIO(), "PNG", compress_level=1)
        data = png.getvalue()
    if is_content:
        return {"bytes": data}
    try:
        return {"path": data.decode()}
    except UnicodeDecodeError:
        return {"path": Path(os.fsdecode(data)).absolute().as_uri()}
