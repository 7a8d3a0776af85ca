"""Records which frames of a video transformers shows SmolVLM2, and the prompt's tokens. No weights are needed."""

import importlib
import json
from typing import Any

import numpy as np
import transformers
from make_references import ROOT, cases

video_cases = importlib.import_module("video_cases")


def record(processor: Any, case: Any) -> dict[str, Any]:
    # The figures that its PyAV reader takes from a file.
    metadata = {"total_num_frames": case.frames, "fps": float(case.rate), "duration": float(case.frames / case.rate)}
    content = [{"type": "video"}, {"type": "text", "text": video_cases.PROMPT}]
    text = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
    settings = {name: value for name, value in (("fps", case.fps), ("num_frames", case.max_frames)) if value}
    settings |= {"video_metadata": [metadata], "do_sample_frames": True, "do_resize": False, "return_tensors": "pt"}
    videos = [np.zeros((case.frames, 4, 4, 3), np.uint8)]
    inputs = processor(text=text, videos=[videos], add_special_tokens=False, **settings)
    sampled = processor.video_processor(videos, return_metadata=True, **settings)["video_metadata"][0]
    tokens = inputs["input_ids"][0].tolist()
    return {
        "frames": " ".join(map(str, sampled.frames_indices)),
        "opening": processor.decode(tokens).split("<fake")[0],
        "tokens": video_cases.tokens_digest(tokens),
    }


def main() -> None:
    processor = transformers.AutoProcessor.from_pretrained(cases.SMOLVLM2)
    recorded = {name: record(processor, case) for name, case in video_cases.VIDEO_CASES.items()}
    text = json.dumps({"oracle": f"transformers {transformers.__version__}", "cases": recorded}, indent=1)
    (ROOT / "tests" / "admission" / "video_references.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
