"""Does an hour of video cost more than a minute, when 64 frames are taken of each?

The upstream answers at once, so the time is that of starting, reading, decoding and sending the frames.
"""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness.quick_upstream import quick_upstream
from harness.report import print_machine, print_table
from harness.setting import BUILD

FRAMES = 64
ROUNDS = 3
MINUTE = "-f lavfi -i testsrc2=size=640x360:rate=30:duration=60 -c:v libopenh264 -b:v 500k -g 60"


def ffmpeg(*arguments: str | Path) -> None:
    subprocess.run(["ffmpeg", "-v", "error", *arguments], check=True)


def seconds_for(video: Path, url: str) -> float:
    flags = ["--upstream", url, "--video", str(video), "--fps", "2", "--max-frames", str(FRAMES)]
    start = time.perf_counter()
    subprocess.run([BUILD / "ommat", "generate", *flags, "What happens?"], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main() -> None:
    print_machine()
    rows = [["File", "MiB", "Seconds", "Against the minute"]]
    with tempfile.TemporaryDirectory() as folder, quick_upstream() as upstream:
        minute, *hours = videos = [Path(folder, name) for name in ("minute.mp4", "hour.mp4", "hour.mkv")]
        ffmpeg(*MINUTE.split(), minute)
        for hour in hours:
            ffmpeg("-stream_loop", "59", "-i", minute, "-c", "copy", hour)
        rounds = [[seconds_for(video, upstream.url) for video in videos] for _ in range(ROUNDS)]
        medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
        for video, median in zip(videos, medians, strict=True):
            size = video.stat().st_size / 2**20
            rows.append([video.name, f"{size:.0f}", f"{median:.2f}", f"{median / medians[0]:.2f}x"])
    print_table(*rows)


if __name__ == "__main__":
    main()
