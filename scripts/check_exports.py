"""Has LeRobot, datasets and torchvision read what `ommat export` writes: ./run references exports"""

import functools
import importlib
import itertools
import os
import subprocess
import sys
import tempfile
from base64 import b64decode
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
SAMPLES = Path(os.environ.get("OMMAT_SAMPLES", ROOT.parent / "shared" / "samples"))
PROGRAM = Path(os.environ.get("OMMAT_BUILD_DIR", ROOT / "build")) / "ommat"
RENUMBERED = {"index", "episode_index"}
BACKENDS = ("torchcodec", "pyav")

sys.path.insert(0, str(ROOT / "tests" / "support"))
cases, exports, labelling, robot_datasets = map(
    importlib.import_module, ("lerobot_cases", "exports", "labelling", "robot_datasets")
)


def export(source: Path, form: str, *flags: str) -> Path:
    out = Path(tempfile.mkdtemp())
    subprocess.run([PROGRAM, "export", source, "--to", out, "--format", form, *flags], check=True)
    return out


def label(source: Path, choices: list[str], choice_of: Callable[[int], str], *flags: str) -> Path:
    """A job whose upstream answers by the number that a picture shows."""
    folder = Path(tempfile.mkdtemp())
    job = labelling.Job(PROGRAM, folder)
    with job.mock:
        job.mock.script = exports.choosing(choices, choice_of)
        job.run(source, "--choices", ",".join(choices), *flags)
    return folder


def open_lerobot(folder: Path, **options: Any) -> Any:
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    return LeRobotDataset("check/export", root=folder, return_uint8=True, **options)


def as_bytes(frame: Any) -> Any:
    """LeRobot gives a picture from a Parquet file as floats."""
    pixels = frame.numpy()
    return pixels if pixels.dtype == np.uint8 else np.rint(pixels * 255).astype(np.uint8)


def train(folder: Path, camera: str) -> None:
    """A few steps of a tiny ACT policy, on shuffled batches that the dataset's statistics normalise."""
    import torch
    from lerobot.configs import FeatureType, PolicyFeature
    from lerobot.policies.factory import get_policy_class, make_policy_config, make_pre_post_processors
    from lerobot.utils.collate import lerobot_collate_fn

    meta = open_lerobot(folder).meta
    action, state = (next(key for key in meta.stats if word in key) for word in ("action", "state"))
    names = {"action": action, "observation.state": state, "observation.images.camera": camera}
    config = make_policy_config(
        "act",
        input_features={
            "observation.state": PolicyFeature(FeatureType.STATE, meta.shapes[state]),
            "observation.images.camera": PolicyFeature(FeatureType.VISUAL, (3, 32, 32)),
        },
        output_features={"action": PolicyFeature(FeatureType.ACTION, meta.shapes[action])},
        **{"chunk_size": 2, "n_action_steps": 2, "dim_model": 32, "dim_feedforward": 32, "n_encoder_layers": 1},
        **{"use_vae": False, "dropout": 0, "pretrained_backbone_weights": None, "device": "cpu"},
    )
    torch.manual_seed(0)
    policy = get_policy_class("act")(config)
    prepare, _ = make_pre_post_processors(config, dataset_stats={new: meta.stats[old] for new, old in names.items()})
    dataset = open_lerobot(folder, delta_timestamps={action: [0, 1 / meta.fps]})
    loader = torch.utils.data.DataLoader(dataset, batch_size=2, shuffle=True, collate_fn=lerobot_collate_fn)

    def loss_on(rows: dict[str, Any]) -> Any:
        frames = torch.nn.functional.interpolate(torch.from_numpy(as_bytes(rows[camera])) / 255, (32, 32))
        batch = {"observation.images.camera": frames, "observation.state": rows[state].reshape(2, -1)}
        batch |= {"action": rows[action].reshape(2, 2, -1), "action_is_pad": rows[f"{action}_is_pad"]}
        return policy(prepare(batch))[0]

    batches = list(itertools.islice(loader, 3))
    optimiser = torch.optim.SGD(policy.model.action_head.parameters(), lr=0.01)
    before = sum(loss_on(rows).item() for rows in batches)
    for rows in batches:
        optimiser.zero_grad()
        loss_on(rows).backward()
        optimiser.step()
    after = sum(loss_on(rows).item() for rows in batches)
    print(f"trained {len(batches)} steps: the loss went from {before:.3f} to {after:.3f}")
    assert after < before


def check_sample(name: str) -> None:
    """LeRobot opens none of the sources, so these are read with pyarrow, Pillow and TorchCodec."""
    import torch
    from torchcodec.decoders import VideoDecoder
    from torchvision.io import decode_image

    source, (camera, _, frames) = SAMPLES / name, cases.SAMPLES[name]
    out = export(source, "lerobot", "--camera", camera)
    rows, dataset = exports.table_in(source / "data"), open_lerobot(out)
    assert len(dataset) == len(rows) == frames
    stored = dataset.hf_dataset[:]
    for key in rows[0].keys() - {"timestamp", camera}:
        for ours, row in zip(stored[key], rows, strict=True):
            if isinstance(row[key], bytes):
                assert b64decode(ours) == row[key], key
            else:
                assert np.array_equal(ours.numpy().ravel(), np.ravel(row[key]).astype(ours.numpy().dtype)), key

    videos = sorted(source.rglob("*.mp4"))
    for number, episode in enumerate(dataset.meta.episodes):
        decoder = VideoDecoder(videos[number]) if videos else None
        for row in sorted({*range(0, episode["length"], 97), 1, episode["length"] - 1}):
            index = episode["dataset_from_index"] + row
            item = dataset[index]
            file = rows[index].get(camera)
            frame = decoder[row] if decoder else decode_image(torch.tensor(list(file), dtype=torch.uint8))
            assert np.array_equal(as_bytes(item[camera]), frame), (number, row)
            assert item["task"] in episode["tasks"]
    train(out, camera)


def check_recording() -> None:
    """A dataset from LeRobot's own writer gives the same items as its export."""
    source = cases.RECORDING / "dataset"
    out = export(source, "lerobot", "--episodes", "0,2")
    for options, backend in itertools.product(cases.CASES.values(), BACKENDS):
        options = options | {"episodes": None, "video_backend": backend}
        ours, theirs = open_lerobot(out, **options), open_lerobot(source, **options | {"episodes": [0, 2]})
        assert len(ours) == len(theirs) == 16
        for item, wanted in ((ours[index], theirs[index]) for index in range(len(ours))):
            assert item.keys() == wanted.keys()
            assert [key for key in item.keys() - RENUMBERED if not np.array_equal(item[key], wanted[key])] == []


def check_cuts() -> None:
    """Every row has its own frame, whether that was copied or encoded again."""
    for spec, episodes, _ in exports.CUTS.values():
        source = robot_datasets.write_dataset(Path(tempfile.mkdtemp()), spec)
        out = export(source, "lerobot", "--episodes", ",".join(map(str, episodes)))
        indices = [index for episode in episodes for index in range(spec.start(episode), spec.start(episode + 1))]
        # After HEVC's B-frames TorchCodec misses some seeks backwards, in the source as in its export.
        for backend in ("pyav",) if spec.cameras[0].codec == "hevc" else BACKENDS:
            dataset = open_lerobot(out, video_backend=backend)
            assert len(dataset) == len(indices)
            for place in np.random.default_rng(0).permutation(len(indices)).tolist():
                item = dataset[place]
                assert item["task"] == robot_datasets.task_of(indices[place])
                for number, camera in enumerate(spec.cameras):
                    assert robot_datasets.read_index(as_bytes(item[camera.key])) == (indices[place], number)


def check_answers() -> None:
    """Subtasks and episode answers reach the items, and LeRobot's tools go on from an export."""
    from lerobot.datasets.dataset_tools import delete_episodes, merge_datasets
    from lerobot.datasets.language_render import active_at

    source, steps = robot_datasets.write_dataset(Path(tempfile.mkdtemp())), ["reach", "grasp", "lift"]
    out = export(label(source, steps, lambda index: steps[index // 5 % 3]), "lerobot")
    out = export(label(out, ["yes", "no"], lambda index: "no" if index < 12 else "yes", "--unit", "episode"), "lerobot")
    dataset, scratch = open_lerobot(out), Path(tempfile.mkdtemp())
    merged = merge_datasets([dataset, dataset], "check/merged", scratch / "merged")
    fewer = delete_episodes(dataset, [1], scratch / "fewer", "check/fewer")
    for each, length in ((dataset, 28), (merged, 56), (fewer, 21)):
        assert len(each) == length
        for item in (each[place] for place in range(length)):
            index, _ = robot_datasets.read_index(as_bytes(item[cases.TOP]))
            subtask = active_at(item["timestamp"].item(), persistent=item["language_persistent"], style="subtask")
            assert (index, subtask["content"]) == (item["observation.state"][0], steps[index // 5 % 3])
            assert item["answer"] == ("no" if index < 12 else "yes")
    train(out, cases.TOP)


def check_pictures() -> None:
    from datasets import ClassLabel, Image, load_dataset
    from torchvision.datasets import ImageFolder

    photos, animals = Path(tempfile.mkdtemp()), ["dog", "cat", "owl"]
    for number, suffix in enumerate(("png", "jpg", "webp", "gif", "bmp", "tiff", "ppm")):
        labelling.write_picture(photos / f"{number}.{suffix}", number)
    job = label(photos, animals, lambda number: animals[number % 3])
    expected = [(number, animals[number % 3]) for number in range(7)]

    def number_in(picture: Any) -> int:
        return int(robot_datasets.read_index(np.asarray(picture.convert("RGB")))[0])

    folders = ImageFolder(export(job, "folders"))
    assert sorted((number_in(picture), folders.classes[target]) for picture, target in folders) == expected
    rows = load_dataset(str(export(job, "parquet")), split="train")
    assert (rows.features["image"], rows.features["label"]) == (Image(), ClassLabel(names=animals))
    assert [(number_in(row["image"]), animals[row["label"]]) for row in rows] == expected


def main() -> None:
    checks: dict[str, Callable[[], None]] = {
        "pictures": check_pictures,
        "recording": check_recording,
        "cuts": check_cuts,
        "answers": check_answers,
    }
    checks |= {name: functools.partial(check_sample, name) for name in cases.SAMPLES}
    with tempfile.TemporaryDirectory() as tempfile.tempdir:
        # The libraries read these as they are imported.
        os.environ.update(HF_HOME=tempfile.gettempdir(), HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
        os.environ.update(TQDM_DISABLE="1")
        for name in sys.argv[1:] or checks:
            if name in cases.SAMPLES and not (SAMPLES / name).is_dir():
                sys.exit(f"{SAMPLES / name}: no such folder; set OMMAT_SAMPLES to the folder of the sample datasets")
            checks[name]()
            print(f"passed: {name}", flush=True)
    print(
        "with " + ", ".join(f"{name} {version(name)}" for name in ("lerobot", "torchcodec", "datasets", "torchvision"))
    )


if __name__ == "__main__":
    main()
