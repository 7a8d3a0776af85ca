"""Videos whose frame choice and prompt scripts/make_video_references.py records from transformers."""

import hashlib
from dataclasses import dataclass
from fractions import Fraction

PROMPT = "What happens?"
NTSC = Fraction(30_000, 1001)


@dataclass(frozen=True)
class VideoCase:
    frames: int
    rate: Fraction | int
    fps: float | None = None
    max_frames: int | None = None


# Each name is the file's. Around 66 s the oracle begins to leave out the first and the last second.
VIDEO_CASES = {
    "one-frame.mp4": VideoCase(1, 25),
    "half-rounds-down.mp4": VideoCase(25, 10),
    "half-rounds-up.mkv": VideoCase(35, 10),
    "twenty-one.mov": VideoCase(504, 24),
    "fewer-than-asked.mp4": VideoCase(7, Fraction(1, 3)),
    "ends-kept.mp4": VideoCase(330, 5),
    "ends-left-out.mkv": VideoCase(331, 5),
    "ntsc.mp4": VideoCase(2100, NTSC),
    "ntsc.mkv": VideoCase(300, NTSC, fps=2.5),
    "capped.mp4": VideoCase(300, 25, fps=2, max_frames=4),
    "one-of-many.mp4": VideoCase(300, 25, max_frames=1),
    "over-a-hundred.mp4": VideoCase(300, 10, fps=4, max_frames=101),
    "over-an-hour.mp4": VideoCase(1900, Fraction(1, 2)),
    "over-a-day.mp4": VideoCase(900, Fraction(1, 100)),
}


def tokens_digest(tokens):
    return hashlib.sha256(" ".join(map(str, tokens)).encode()).hexdigest()[:16]
