"""Records what transformers answers with the tiny checkpoints of Qwen3-VL and Gemma 4, in float32."""

import importlib
import json
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from make_references import ROOT, cases, greedy_answer
from PIL import Image

family_cases = importlib.import_module("family_cases")
family_models = importlib.import_module("family_models")


def load(name: str, scratch: Path) -> tuple[Any, Any]:
    folder = family_models.write_model(scratch / name, name)
    processor = transformers.AutoProcessor.from_pretrained(folder)
    processor.image_processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    model, report = transformers.AutoModelForImageTextToText.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    if any(report.values()):
        raise SystemExit(f"{name} does not have the tensors that transformers expects: {report}")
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
    raw = {"do_rescale": False, "do_normalize": False, "return_tensors": "pt"}
    if len(shape) == 2:
        made = processor.image_processor([Image.fromarray(family_cases.pixels(*shape))], **raw, **settings)
        patches, places = made["pixel_values"], made["image_grid_thw" if is_qwen else "image_position_ids"]
    else:
        made = processor.video_processor([family_cases.pixels(*shape)], video_metadata=[metadata(shape)], **raw)
        patches, places = made["pixel_values_videos"], made["video_grid_thw" if is_qwen else "video_position_ids"]
    frames = frames_of(patches, places[0], processor.image_processor.patch_size, is_qwen)
    return [cases.digest(frame.numpy()) for frame in frames[: 1 if len(shape) == 2 else None]]


def metadata(shape: tuple[int, ...]) -> dict[str, Any]:
    return {"total_num_frames": shape[2], "fps": family_cases.VIDEO_FPS}


def content_of(role: str, parts: list[Any], is_qwen: bool) -> Any:
    if role == "system" and not is_qwen:
        return parts[0]
    kinds = {2: "image", 3: "video"}
    return [{"type": "text", "text": part} if isinstance(part, str) else {"type": kinds[len(part)]} for part in parts]


def record(model: Any, processor: Any, conversation: Any) -> dict[str, Any]:
    is_qwen = model.config.model_type == "qwen3_vl"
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
    return {
        "prompt": " ".join(map(str, inputs["input_ids"][0].tolist())),
        "frames": " ".join(digest for shape in media for digest in digests(processor, shape, settings, is_qwen)),
    } | greedy_answer(model, processor.tokenizer, inputs, family_cases.TOKENS)


def main() -> None:
    recorded: dict[str, Any] = {"oracle": f"transformers {transformers.__version__}, torch {torch.__version__}"}
    with tempfile.TemporaryDirectory() as scratch:
        loaded = {name: load(name, Path(scratch)) for name in dict(family_cases.CASES)}
        for name, case in family_cases.CASES:
            recorded[f"{name}/{case}"] = record(*loaded[name], family_cases.CONVERSATIONS[case])
    (ROOT / "tests" / "models" / "family_references.json").write_text(json.dumps(recorded, indent=1) + "\n")


if __name__ == "__main__":
    main()
