"""SmolVLM2's frames and prompt, from real files, against what scripts/make_video_references.py recorded."""

import json
import subprocess
from pathlib import Path

import av
import numpy as np
from reference_cases import SMOLVLM2
from video_cases import PROMPT, VIDEO_CASES, tokens_digest
from videos import write_video

REFERENCES = json.loads(Path(__file__).with_name("video_references.json").read_text())["cases"]


def test_frames_and_timestamps_equal_the_oracles(build, tmp_path):
    blank = av.VideoFrame.from_ndarray(np.zeros((24, 16), np.uint8), format="yuv420p")
    command = [build / "video_prompt_tool", SMOLVLM2, PROMPT]
    for name, case in VIDEO_CASES.items():
        path = write_video(tmp_path / name, [blank] * case.frames, fps=case.rate, size=(16, 16))
        command += [path, str(case.fps or ""), str(case.max_frames or "")]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    for name, frames, tokens in zip(VIDEO_CASES, lines[::2], lines[1::2], strict=True):
        assert frames == REFERENCES[name]["frames"], name
        assert tokens_digest(tokens.split()) == REFERENCES[name]["tokens"], name
