"""Records what transformers answers with the tiny checkpoints of Qwen3-VL, Qwen3.5 and Gemma 4, in float32.

Run it as ./run references families.
"""

import importlib
import json
import math
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
import transformers
from make_references import ROOT, cases, greedy_answer
from PIL import Image

family_cases = importlib.import_module("family_cases")
family_models = importlib.import_module("family_models")

RAW = {"do_rescale": False, "do_normalize": False, "return_tensors": "pt"}


def load(name: str, scratch: Path) -> tuple[Any, Any]:
    folder = family_models.write_model(scratch / name, name)
    processor = transformers.AutoProcessor.from_pretrained(folder)
    processor.image_processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    model, report = transformers.AutoModelForImageTextToText.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    if any(report.values()):
        raise SystemExit(f"{name} does not have the tensors that transformers expects: {report}")
    if hasattr(processor.video_processor, "cap_pixels_per_frame"):
        processor.video_processor.cap_pixels_per_frame = False  # its default is about to change
    return model, processor


def frames_of(patches: Any, places: Any, side: int, is_qwen: bool) -> list[Any]:
    """Puts one picture or video together again from the patches that the oracle's processor made of it."""
    if is_qwen:
        times, rows, columns = places.tolist()
        split = patches.reshape(times, rows // 2, columns // 2, 2, 2, 3, 2, side, side)
        return list(split.permute(0, 6, 1, 3, 7, 2, 4, 8, 5).reshape(2 * times, rows * side, columns * side, 3))
    columns, rows = (places.reshape(-1, 2).max(0).values + 1).tolist()
    split = patches[..., : rows * columns, :].reshape(-1, rows, columns, side, side, 3)
    return list(split.permute(0, 1, 3, 2, 4, 5).reshape(-1, rows * side, columns * side, 3))


def digests(processor: Any, shape: tuple[int, ...], settings: dict[str, Any], is_qwen: bool) -> list[str]:
    if len(shape) == 2:
        made = processor.image_processor([Image.fromarray(family_cases.pixels(*shape))], **RAW, **settings)
        patches, places = made["pixel_values"], made["image_grid_thw" if is_qwen else "image_position_ids"]
    else:
        made = processor.video_processor([family_cases.pixels(*shape)], video_metadata=[metadata(shape)], **RAW)
        patches, places = made["pixel_values_videos"], made["video_grid_thw" if is_qwen else "video_position_ids"]
    frames = frames_of(patches, places[0], processor.image_processor.patch_size, is_qwen)
    return [cases.digest(frame.numpy()) for frame in frames[: 1 if len(shape) == 2 else None]]


def metadata(shape: tuple[int, ...]) -> dict[str, Any]:
    rate = family_cases.VIDEO_FPS
    return {"total_num_frames": shape[2], "fps": rate, "duration": shape[2] / rate}


def smolvlm_frames(shape: tuple[int, ...]) -> str:
    processor = transformers.AutoProcessor.from_pretrained(cases.SMOLVLM2).video_processor
    made = processor([family_cases.pixels(*shape)], video_metadata=[metadata(shape)], do_sample_frames=True, **RAW)
    return " ".join(cases.digest(frame.permute(1, 2, 0).numpy()) for frame in made["pixel_values"][0])


def content_of(role: str, parts: list[Any], is_qwen: bool) -> Any:
    if role == "system" and not is_qwen:
        return parts[0]
    kinds = {2: "image", 3: "video"}
    return [{"type": "text", "text": part} if isinstance(part, str) else {"type": kinds[len(part)]} for part in parts]


def probability_of(model: Any, tokenizer: Any, inputs: Any, text: str) -> float:
    """The probability that the answer is exactly this text."""
    answer = [*tokenizer.encode(text, add_special_tokens=False), tokenizer.eos_token_id]
    start = inputs["input_ids"].shape[1]
    out = model.generate(
        **inputs,
        max_new_tokens=len(answer),
        prefix_allowed_tokens_fn=lambda _, tokens: [answer[len(tokens) - start]],
        output_logits=True,
        return_dict_in_generate=True,
    )
    return math.prod(float(row[0].double().softmax(-1)[token]) for row, token in zip(out.logits, answer, strict=True))


def record(model: Any, processor: Any, name: str) -> dict[str, Any]:
    conversation = family_cases.CONVERSATIONS[name]
    is_qwen = model.config.model_type.startswith("qwen")
    settings = conversation.qwen if is_qwen else conversation.gemma
    messages = [{"role": role, "content": content_of(role, parts, is_qwen)} for role, *parts in conversation.turns]
    media = [part for turn in conversation.turns for part in turn if isinstance(part, tuple)]
    videos = [shape for shape in media if len(shape) == 3]
    inputs = processor(
        text=processor.apply_chat_template(messages, add_generation_prompt=True, tokenize=False),
        images=[Image.fromarray(family_cases.pixels(*shape)) for shape in media if len(shape) == 2] or None,
        videos=[family_cases.pixels(*shape) for shape in videos] or None,
        images_kwargs=dict(settings),
        videos_kwargs={"video_metadata": [metadata(shape) for shape in videos] or None},
        add_special_tokens=False,
        return_tensors="pt",
    )
    inputs.pop("video_metadata", None)
    reference = {
        "prompt": " ".join(map(str, inputs["input_ids"][0].tolist())),
        "frames": " ".join(digest for shape in media for digest in digests(processor, shape, settings, is_qwen)),
    } | greedy_answer(model, processor.tokenizer, inputs, family_cases.TOKENS)
    if name != "wide":
        return reference
    spellings = ["{}", "{}.", " {}", " {}."]
    chances = {
        choice: sum(probability_of(model, processor.tokenizer, inputs, form.format(choice)) for form in spellings)
        for choice in family_cases.CHOICES
    }
    return reference | {"choices": chances}


def main() -> None:
    versions = ", ".join(f"{name} {version(name)}" for name in ("transformers", "torch", "torchvision", "Pillow"))
    recorded: dict[str, Any] = {"oracle": f"{versions}; Pillow resizes pictures, and torchvision frames"}
    recorded["smolvlm2/video"] = {"frames": smolvlm_frames(family_cases.SMOLVLM_VIDEO)}
    with tempfile.TemporaryDirectory() as scratch:
        loaded = {name: load(name, Path(scratch)) for name in family_cases.MODELS}
        for name, case in family_cases.CASES:
            recorded[f"{name}/{case}"] = record(*loaded[name], case)
    (ROOT / "tests" / "models" / "family_references.json").write_text(json.dumps(recorded, indent=1) + "\n")
