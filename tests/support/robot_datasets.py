"""Writes LeRobot datasets whose pictures show their own `index`, for tests and benchmarks."""

import io
import itertools
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from encoder_faults import priority_kept, short_clip_options
from numpy.typing import NDArray
from PIL import Image

Pixels = NDArray[np.uint8]

COLUMNS, ROWS, CAMERA_BITS = 6, 4, 3  # a picture is a grid of black and white bits
TASKS = ("pick the cube", "open the drawer", "pour the tea")
ENCODERS: Mapping[str, tuple[str, Mapping[str, str]]] = {
    "h264": ("libx264", {"preset": "veryfast", "sc_threshold": "0", "b_strategy": "0"}),
    "hevc": ("libx265", {"preset": "ultrafast", "x265-params": "log-level=none:scenecut=0"}),
    "av1": ("libsvtav1", {"preset": "12", "crf": "30"}),
    "mpeg4": ("mpeg4", {"sc_threshold": "1000000000"}),
}


def draw_index(index: int, camera: int, size: tuple[int, int]) -> Pixels:
    """Height x width x 3, for a size of (width, height)."""
    bits = ((index << CAMERA_BITS | camera) >> np.arange(COLUMNS * ROWS) & 1).reshape(ROWS, COLUMNS)
    width, height = size
    cells = bits[np.arange(height) * ROWS // height][:, np.arange(width) * COLUMNS // width]
    return np.array([[20, 30, 50], [235, 220, 200]], np.uint8).take(cells, axis=0)


def read_index(pixels: Pixels) -> tuple[int, int]:
    """The index and the camera's number that a picture shows, at any size, with its channels first or last."""
    green = pixels[1] if pixels.shape[0] == 3 else pixels[..., 1]
    height, width = green.shape
    ys, xs = (2 * np.arange(ROWS) + 1) * height // (2 * ROWS), (2 * np.arange(COLUMNS) + 1) * width // (2 * COLUMNS)
    number = int((green[ys][:, xs] > 127).ravel() @ (1 << np.arange(COLUMNS * ROWS)))
    return number >> CAMERA_BITS, number % (1 << CAMERA_BITS)


def task_of(index: int) -> str:
    return TASKS[index // 4 % len(TASKS)]


def state_of(index: int) -> list[float]:
    """`observation.state`; `action` is its negative."""
    return [index, index + 0.25, index + 0.5]


@dataclass(frozen=True)
class Camera:
    key: str = "observation.images.top"
    size: tuple[int, int] = (96, 64)  # width, height
    codec: str = "h264"  # one of ENCODERS, or "png" or "jpeg" for pictures in the Parquet files
    gop: int = 2  # frames from one keyframe to the next
    b_frames: int = 0
    options: Mapping[str, str] = field(default_factory=dict)  # for the encoder
    index_first: bool = True  # whether the MP4's index comes before its frames
    episodes_per_file: int = 1000  # this and the rest are for v3.0
    one_take: bool = False  # encode a file in one go, so that episodes start between keyframes
    drift: float = 0.0  # the error of `from_timestamp` in frames, which a file's last episode reaches


@dataclass(frozen=True)
class Spec:
    lengths: Sequence[int] = (12, 7, 9)
    version: str = "v3.0"  # or "v2.1"
    fps: int = 30
    cameras: Sequence[Camera] = (Camera(),)
    episodes_per_file: int = 1000  # of rows, in v3.0
    row_group_rows: int | None = None  # one row group an episode by default
    gap: int = 0  # frame periods that pass unrecorded in the middle of each episode
    shuffle_tasks: bool = False  # list the tasks in another order than that of their indices
    draw: Callable[[int, int, tuple[int, int]], Pixels] = draw_index
    repeat: bool = False  # encode one episode of each length, and copy its packets for the others

    def start(self, episode: int) -> int:
        return sum(self.lengths[:episode])

    def ticks(self, episode: int) -> list[int]:
        """Each row's time in frame periods."""
        length = self.lengths[episode]
        return [row + (self.gap if row >= max(length // 2, 1) else 0) for row in range(length)]

    def duration(self, episode: int) -> int:
        return max(self.ticks(episode), default=-1) + 1

    def files(self, episodes_per_file: int) -> Iterator[tuple[int, tuple[int, ...]]]:
        return enumerate(itertools.batched(range(len(self.lengths)), episodes_per_file if self.is_v3 else 1))

    @property
    def is_v3(self) -> bool:
        return self.version == "v3.0"

    @property
    def data_path(self) -> str:
        if self.is_v3:
            return "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
        return "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"

    @property
    def video_path(self) -> str:
        if self.is_v3:
            return "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
        return "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"


def _place(folder: Path, template: str, number: int = 0, key: str = "") -> Path:
    chunk, file = divmod(number, 1000)
    path = folder / template.format(
        chunk_index=chunk, file_index=file, episode_chunk=chunk, episode_index=number, video_key=key
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _encode(spec: Spec, camera: Camera, frames: Iterable[tuple[int, Pixels]], count: int) -> bytes:
    os.environ.setdefault("SVT_LOG", "1")
    encoder, defaults = ENCODERS[camera.codec]
    options = {**defaults, "g": str(camera.gop), "bf": str(camera.b_frames), **camera.options}
    options |= short_clip_options(encoder, count)
    file = io.BytesIO()
    with priority_kept(), av.open(file, "w", format="mp4") as container:
        stream: Any = container.add_stream(encoder, rate=spec.fps, options=options)
        stream.codec_context.width, stream.codec_context.height = camera.size
        stream.codec_context.pix_fmt = "yuv420p"
        for tick, pixels in frames:
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts, frame.time_base = tick, Fraction(1, spec.fps)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return file.getvalue()


def _join(path: Path, spec: Spec, camera: Camera, clips: Iterable[tuple[int, bytes]]) -> None:
    """Copies each clip's packets to its first tick, as LeRobot joins episodes."""
    with av.open(str(path), "w", options={"movflags": "faststart"} if camera.index_first else {}) as joined:
        stream, decoded_at = None, -(2**62)
        for tick, clip in clips:
            with av.open(io.BytesIO(clip), "r") as source:
                video: Any = source.streams.video[0]
                stream = stream or joined.add_stream_from_template(video, opaque=True)
                shift = round(Fraction(tick, spec.fps) / video.time_base)
                for packet in source.demux(video):
                    if packet.dts is not None and packet.pts is not None:
                        # A clip too short for B-frames lacks their delay, and would be decoded after the next starts.
                        decoded_at = max(packet.dts + shift, decoded_at + 1)
                        packet.pts, packet.dts, packet.stream = packet.pts + shift, decoded_at, stream
                        joined.mux(packet)


def _write_videos(folder: Path, spec: Spec, number: int, records: list[dict[str, Any]]) -> None:
    camera = spec.cameras[number]
    repeated: dict[int, bytes] = {}

    def frames(episode: int, first_tick: int = 0) -> Iterator[tuple[int, Pixels]]:
        for index, tick in enumerate(spec.ticks(episode), spec.start(episode)):
            yield first_tick + tick, spec.draw(index, number, camera.size)

    def clip(episode: int) -> bytes:
        length = spec.lengths[episode]
        encoded = repeated.get(length) or _encode(spec, camera, frames(episode), length)
        if spec.repeat:
            repeated[length] = encoded
        return encoded

    for file, episodes in spec.files(camera.episodes_per_file):
        starts = list(itertools.accumulate(map(spec.duration, episodes), initial=0))
        filmed = [(episode, start) for episode, start in zip(episodes, starts, strict=False) if spec.lengths[episode]]
        clips: Iterable[tuple[int, bytes]] = ((start, clip(episode)) for episode, start in filmed)
        if camera.one_take:
            take = itertools.chain.from_iterable(itertools.starmap(frames, filmed))
            clips = [(0, _encode(spec, camera, take, sum(spec.lengths[episode] for episode in episodes)))]
        _join(_place(folder, spec.video_path, file, camera.key), spec, camera, clips)
        for place, episode in enumerate(episodes):
            error = camera.drift * place / max(len(episodes) - 1, 1)
            values = {
                "chunk_index": file // 1000,
                "file_index": file % 1000,
                "from_timestamp": (starts[place] + error) / spec.fps,
                "to_timestamp": (starts[place + 1] + error) / spec.fps,
            }
            records[episode] |= {f"videos/{camera.key}/{name}": value for name, value in values.items()}


def _picture(spec: Spec, number: int, index: int) -> dict[str, Any]:
    camera, file = spec.cameras[number], io.BytesIO()
    Image.fromarray(spec.draw(index, number, camera.size)).save(file, camera.codec)
    return {"bytes": file.getvalue(), "path": None}


def _rows(spec: Spec, episode: int) -> Any:
    start, length = spec.start(episode), spec.lengths[episode]
    indices = range(start, start + length)
    vector = pa.list_(pa.float32(), 3)
    columns = {
        "observation.state": pa.array([state_of(index) for index in indices], vector),
        "action": pa.array([[-value for value in state_of(index)] for index in indices], vector),
        "timestamp": pa.array([tick / spec.fps for tick in spec.ticks(episode)], pa.float32()),
        "frame_index": pa.array(range(length), pa.int64()),
        "episode_index": pa.array([episode] * length, pa.int64()),
        "index": pa.array(indices, pa.int64()),
        "task_index": pa.array([TASKS.index(task_of(index)) for index in indices], pa.int64()),
    }
    for number, camera in enumerate(spec.cameras):
        if camera.codec not in ENCODERS:
            kind = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
            columns[camera.key] = pa.array([_picture(spec, number, index) for index in indices], kind)
    return pa.table(columns)


def _write_rows(folder: Path, spec: Spec, records: list[dict[str, Any]]) -> None:
    for file, episodes in spec.files(spec.episodes_per_file):
        tables = [_rows(spec, episode) for episode in episodes]
        with pq.ParquetWriter(_place(folder, spec.data_path, file), tables[0].schema) as writer:
            for table in [pa.concat_tables(tables)] if spec.row_group_rows else filter(len, tables):
                writer.write_table(table, row_group_size=spec.row_group_rows)
        for episode in episodes:
            records[episode] |= {
                "data/chunk_index": file // 1000,
                "data/file_index": file % 1000,
                "dataset_from_index": spec.start(episode),
                "dataset_to_index": spec.start(episode + 1),
                "meta/episodes/chunk_index": 0,
                "meta/episodes/file_index": 0,
            }


def _stats(start: int, stop: int) -> dict[str, Any]:
    states = np.array([state_of(index) for index in range(start, stop)])
    return {
        key: {name: getattr(values, name)(axis=0).tolist() for name in ("min", "max", "mean", "std")}
        | {"count": [stop - start]}
        for key, values in (("observation.state", states), ("action", -states))
    }


def _info(spec: Spec) -> dict[str, Any]:
    features: dict[str, Any] = {
        name: {"dtype": "float32", "shape": [3], "names": ["x", "y", "z"]} for name in ("observation.state", "action")
    }
    for camera in spec.cameras:
        width, height = camera.size
        features[camera.key] = {"dtype": "image", "shape": [height, width, 3], "names": ["height", "width", "channels"]}
        if camera.codec in ENCODERS:
            info = {"height": height, "width": width, "codec": camera.codec, "pix_fmt": "yuv420p", "fps": spec.fps}
            features[camera.key] |= {"dtype": "video", "info": {f"video.{key}": value for key, value in info.items()}}
    for name in ("timestamp", "frame_index", "episode_index", "index", "task_index"):
        features[name] = {"dtype": "float32" if name == "timestamp" else "int64", "shape": [1], "names": None}
    return {
        "codebase_version": spec.version,
        "robot_type": "counter",
        "total_episodes": len(spec.lengths),
        "total_frames": sum(spec.lengths),
        "total_tasks": len(TASKS),
        "chunks_size": 1000,
        "fps": spec.fps,
        "splits": {"train": f"0:{len(spec.lengths)}"},
        "data_path": spec.data_path,
        "video_path": spec.video_path,
        "features": features,
    }


def _write_lines(path: Path, records: Iterable[Mapping[str, Any]]) -> None:
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def _write_meta(folder: Path, spec: Spec, records: list[dict[str, Any]]) -> None:
    _place(folder, "meta/info.json").write_text(json.dumps(_info(spec), indent=4))
    tasks = [{"task_index": index, "task": task} for index, task in enumerate(TASKS)]
    if spec.shuffle_tasks:
        tasks = tasks[1:] + tasks[:1]
    if spec.is_v3:
        # LeRobot reads the tasks with pandas, and wants their text as the index.
        pandas: dict[str, Any] = {"index_columns": ["task"], "column_indexes": [], "columns": []}
        pandas["columns"] = [{"name": "task", "pandas_type": "unicode", "numpy_type": "object", "metadata": None}]
        table = pa.Table.from_pylist(tasks, metadata={"pandas": json.dumps(pandas)})
        pq.write_table(table, folder / "meta/tasks.parquet")
        pq.write_table(pa.Table.from_pylist(records), _place(folder, "meta/episodes/chunk-000/file-000.parquet"))
        (folder / "meta/stats.json").write_text(json.dumps(_stats(0, sum(spec.lengths))))
        return
    _write_lines(folder / "meta/tasks.jsonl", tasks)
    keys = ("episode_index", "tasks", "length")
    _write_lines(folder / "meta/episodes.jsonl", ({key: record[key] for key in keys} for record in records))
    stats = (
        {"episode_index": episode, "stats": _stats(spec.start(episode), spec.start(episode + 1))}
        for episode, length in enumerate(spec.lengths)
        if length
    )
    _write_lines(folder / "meta/episodes_stats.jsonl", stats)


def write_dataset(folder: Path, spec: Spec | None = None) -> Path:
    """Returns the folder."""
    spec = spec or Spec()
    records: list[dict[str, Any]] = []
    for episode, (start, stop) in enumerate(itertools.pairwise(itertools.accumulate(spec.lengths, initial=0))):
        tasks = sorted({task_of(index) for index in range(start, stop)})
        records.append({"episode_index": episode, "tasks": tasks, "length": stop - start})
    _write_rows(folder, spec, records)
    for number, camera in enumerate(spec.cameras):
        if camera.codec in ENCODERS:
            _write_videos(folder, spec, number, records)
    _write_meta(folder, spec, records)
    return folder
