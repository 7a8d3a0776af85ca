"""The ways of reading for which scripts/make_lerobot_references.py records LeRobot's items."""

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
