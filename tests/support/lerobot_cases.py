"""The readings for which scripts/make_lerobot_references.py records LeRobot's items, and the public datasets."""

from pathlib import Path

RECORDING = Path(__file__).resolve().parents[1] / "lerobot" / "recording"
TOP, WRIST, DEPTH = (f"observation.images.{name}" for name in ("top", "wrist", "depth"))
CASES = {
    "plain": {},
    "episodes": {"episodes": [2, 0]},
    "steps": {
        "episodes": [1, 2],
        "delta_timestamps": {key: [-2 / 30, 0, 0.2] for key in (TOP, WRIST, DEPTH, "action", "grid", "next.done")},
    },
    "one step": {"delta_timestamps": {key: [-1 / 30] for key in (TOP, WRIST, "action")}},
}

TINY = "observation.images.cam"
# The camera that is present, those that are absent, and the frames.
SAMPLES = {
    "lerobot-v20-gr1-picknplace": ("observation.images.ego_view", {"observation.images.egoview"}, 2096),
    "lerobot-v21-franka-sim": ("video.ego_view", {"video.base_view", "video.base_view_2"}, 1667),
    "lerobot-v30-droid": (
        "observation.image.exterior_image_2_left",
        {"observation.image.wrist_image_left", "observation.image.exterior_image_1_left"},
        722,
    ),
    "lerobot-tiny-thirdparty/lerobotv2": (TINY, set(), 6),
    "lerobot-tiny-thirdparty/lerobotv2-image": (TINY, set(), 6),
    "lerobot-tiny-thirdparty/lerobotv3": (TINY, set(), 6),
}
