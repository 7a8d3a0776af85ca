"""For tests of `export`: upstreams that answer by a picture's number, and a reader as strict as LeRobot's."""

import functools
import io
import json

import av
import numpy as np
import pyarrow.parquet as pq
from labelling import number_of, say
from PIL import Image
from robot_datasets import Camera, Spec

LENGTHS = (12, 7, 9, 10, 1, 6)
ONE_TAKE = Camera(gop=12, b_frames=2, one_take=True)
# A dataset, the episodes to take, and how many of those cannot be copied.
CUTS = {
    "v2.1": (Spec(LENGTHS, "v2.1", cameras=[Camera(gop=5, b_frames=2)]), [1, 2, 4, 5], 0),
    "several files": (Spec(LENGTHS, cameras=[Camera(episodes_per_file=2, drift=0.3)], row_group_rows=5), [0, 3, 5], 0),
    "av1 and pictures": (Spec(LENGTHS[:3], cameras=[Camera(codec="av1"), Camera("hand", codec="png")]), [0, 2], 0),
    "hevc": (Spec(LENGTHS[:3], cameras=[Camera(codec="hevc", gop=4, b_frames=2)]), [0, 2], 0),
    "gaps in time": (Spec(LENGTHS[:3], gap=3, shuffle_tasks=True, fps=25), [1, 2], 0),
    "all of one take": (Spec(LENGTHS, cameras=[ONE_TAKE]), [0, 1, 2, 3, 4, 5], 0),
    "between keyframes": (Spec(LENGTHS, cameras=[ONE_TAKE]), [0, 2, 4], 2),
    "from a keyframe on": (Spec(LENGTHS, cameras=[Camera(gop=12, one_take=True)]), [1, 2, 5], 1),
    "mpeg4 between keyframes": (Spec(LENGTHS[:3], cameras=[Camera(codec="mpeg4", gop=50, one_take=True)]), [1, 2], 2),
}


def answering(answer_of):
    return lambda call: say(call, answer_of(number_of(call) or 0))


def choosing(choices, choice_of, probability_of=lambda number: 0.9):
    def script(call):
        number = number_of(call) or 0
        chosen, probability = choice_of(number), probability_of(number)
        rest = (1 - probability) / (len(choices) - 1)
        scores = {choice: probability if choice == chosen else rest for choice in choices}
        say(call, chosen, ommat_choices={"probabilities": scores, "choices_mass": 1})

    return script


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def packets_in(paths):
    packets = []
    for path in sorted(paths):
        with av.open(path) as video:
            packets += [bytes(packet) for packet in video.demux(video=0) if packet.size]
    return packets


def meta_json(folder, name="info"):
    return json.loads((folder / f"meta/{name}.json").read_text())


def table_in(folder):
    return [row for path in sorted(folder.glob("*/*.parquet")) for row in pq.read_table(path).to_pylist()]


def read_lerobot(folder, with_videos=True):
    """A v3.0 dataset's items. Like LeRobot it goes by positions and the average frame rate, and forgives nothing."""
    info, episodes, items = meta_json(folder), table_in(folder / "meta/episodes"), table_in(folder / "data")
    tasks = pq.read_table(folder / "meta/tasks.parquet").to_pydict()
    kinds = {key: feature["dtype"] for key, feature in info["features"].items()}
    assert info["codebase_version"] == "v3.0"
    assert (info["total_episodes"], info["total_frames"]) == (len(episodes), len(items))
    assert tasks["task_index"] == list(range(info["total_tasks"]))

    @functools.cache
    def decoded(path):
        with av.open(folder / path) as video:
            stream = video.streams.video[0]
            frames = [
                (frame.time, frame.to_ndarray(format="gray12le" if frame.format.name == "gray12le" else "rgb24"))
                for frame in video.decode(stream)
            ]
            return float(stream.average_rate), frames

    def frame_of(item, episode, key):
        place = {name: episode[f"videos/{key}/{name}"] for name in ("chunk_index", "file_index")}
        rate, frames = decoded(info["video_path"].format(video_key=key, **place))
        wanted = episode[f"videos/{key}/from_timestamp"] + item["timestamp"]
        time, pixels = frames[round(wanted * rate)]
        assert abs(time - wanted) <= 1e-4 and wanted < episode[f"videos/{key}/to_timestamp"]
        return pixels

    for index, item in enumerate(items):
        episode = episodes[item["episode_index"]]
        assert item.keys() == {key for key, kind in kinds.items() if kind != "video"}
        assert (item["index"], item["episode_index"]) == (index, episode["episode_index"])
        assert item["frame_index"] == index - episode["dataset_from_index"] < episode["length"]
        assert episode["dataset_to_index"] - episode["dataset_from_index"] == episode["length"]
        item["task"] = tasks["task"][item["task_index"]]
        assert item["task"] in episode["tasks"]
        for key, kind in kinds.items():
            if kind == "image":
                item[key] = np.asarray(Image.open(io.BytesIO(item[key]["bytes"])))
            elif kind == "video" and with_videos:
                item[key] = frame_of(item, episode, key)
            elif kind.startswith(("float", "int", "uint", "bool")):
                assert list(np.shape(item[key]) or [1]) == info["features"][key]["shape"]
    return items
