"""Records what transformers answers, in float32 with its Pillow image processor: ./run references [CASE...]"""

import argparse
import functools
import importlib
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import PIL
import torch
import transformers
from PIL import Image, ImageOps

ROOT = Path(__file__).resolve().parent.parent
SAMPLES = Path(os.environ.get("OMMAT_SAMPLES", ROOT.parent / "shared" / "samples"))
TOP_TOKENS = 5

sys.path.insert(0, str(ROOT / "tests" / "support"))
cases = importlib.import_module("reference_cases")
tiny_models = importlib.import_module("tiny_models")


@functools.lru_cache(maxsize=1)
def load(name: str, scratch: Path) -> tuple[Any, Any]:
    """The model, and its processor or else its tokenizer."""
    source = tiny_models.write_model(scratch / name, name) if name in tiny_models.CONFIGS else name
    if transformers.AutoConfig.from_pretrained(source).model_type == "llama":
        model = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
        return model, transformers.AutoTokenizer.from_pretrained(source)
    processor = transformers.AutoProcessor.from_pretrained(source)
    processor.image_processor = transformers.AutoImageProcessor.from_pretrained(source, backend="pil")
    return transformers.AutoModelForImageTextToText.from_pretrained(source, dtype=torch.float32), processor


def on_white(file: Path) -> Image.Image:
    picture = ImageOps.exif_transpose(Image.open(file)).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB")


def detail_settings(detail: str, picture: Image.Image, images: Any) -> dict[str, Any]:
    tile, own = images.max_image_size["longest_edge"], images.size["longest_edge"]
    nearest = (max(picture.size) + tile // 2) // tile * tile
    if detail == "low" or (detail == "auto" and nearest <= tile):
        return {"do_image_splitting": False}
    return {"size": {"longest_edge": min(nearest, own)}} if detail == "auto" else {}


def prepare(case: Any, processor: Any, scratch: Path) -> tuple[Any, list[str]]:
    """The model's inputs, and a digest of each tile."""
    sees = hasattr(processor, "image_processor")
    turns = [("system", case.system, 0)] * (case.system is not None) + [("user", case.prompt, len(case.pictures))]
    messages = [
        {"role": role, "content": [{"type": "image"}] * count + [{"type": "text", "text": text}] if sees else text}
        for role, text, count in turns
    ]
    text = processor.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    if not case.pictures:
        return processor(text=text, return_tensors="pt", add_special_tokens=False), []
    pictures = [on_white(cases.picture_file(name, scratch, SAMPLES)) for name in case.pictures]
    detail = "high" if case.detail == "auto" and case.model == cases.DOCLING else case.detail
    settings = detail_settings(detail, pictures[0], processor.image_processor)
    raw = processor.image_processor([pictures], do_rescale=False, do_normalize=False, **settings)["pixel_values"][0]
    inputs = processor(text=text, images=[pictures], return_tensors="pt", add_special_tokens=False, **settings)
    return inputs, [cases.digest(tile.transpose(1, 2, 0)) for tile in raw]


def token_bytes(tokenizer: Any, token: int) -> str:
    spelling = tokenizer.convert_ids_to_tokens(token)
    if token in tokenizer.added_tokens_decoder:
        return str(spelling.encode().hex())
    return bytes(map(tiny_models.byte_alphabet().index, spelling)).hex()


def greedy_answer(model: Any, tokenizer: Any, inputs: Any, count: int) -> dict[str, Any]:
    out = model.generate(
        **inputs,
        max_new_tokens=count,
        do_sample=False,
        use_cache=True,
        output_logits=True,
        return_dict_in_generate=True,
    )
    answer = out.sequences[0, inputs["input_ids"].shape[1] :].tolist()
    steps = []
    for logits in out.logits:
        values, tokens = logits[0].double().log_softmax(-1).topk(TOP_TOKENS)
        pairs = zip(tokens.tolist(), values.tolist(), strict=True)
        steps.append(" ".join(f"{token_bytes(tokenizer, token)}:{value:.5f}" for token, value in pairs))
    stopped = answer[-1] in torch.tensor(model.generation_config.eos_token_id)
    is_document_model = "<doctag>" in tokenizer.get_added_vocab()
    text = tokenizer.decode(answer[: len(answer) - stopped], skip_special_tokens=not is_document_model)
    return {"text": text, "finish_reason": "stop" if stopped else "length", "steps": steps}


def record(case: Any, scratch: Path) -> dict[str, Any]:
    model, processor = load(case.model, scratch)
    inputs, tiles = prepare(case, processor, scratch)
    prompt = inputs["input_ids"][0].tolist()
    reference = {"prompt": " ".join(map(str, prompt)), "tiles": " ".join(tiles)}
    if not case.tokens:
        return reference

    return reference | greedy_answer(model, getattr(processor, "tokenizer", processor), inputs, case.tokens)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    others = {
        "families": "make_family_references",
        "video": "make_video_references",
        "embeddings": "make_embedding_references",
    }
    parser.add_argument("names", nargs="*", choices=[*cases.CASES, *others], metavar="CASE")
    asked = parser.parse_args().names or [*cases.CASES, *others]
    for name, script in others.items():
        if name in asked:
            importlib.import_module(script).main()
    names = [name for name in asked if name in cases.CASES]
    oracle = f"transformers {transformers.__version__}, torch {torch.__version__}, Pillow {PIL.__version__} as backend"
    file = ROOT / "tests" / "references.json"
    recorded = json.loads(file.read_text()) if file.exists() else {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in sorted(names, key=lambda name: cases.CASES[name].model):
            if cases.needs_samples(cases.CASES[name]) and not SAMPLES.is_dir():
                print(f"{name}: kept as it is, since {SAMPLES} is absent", file=sys.stderr)
                continue
            print(name, file=sys.stderr)
            recorded[name] = {"oracle": oracle} | record(cases.CASES[name], Path(scratch))
    file.write_text(json.dumps({name: recorded[name] for name in cases.CASES if name in recorded}, indent=1) + "\n")


if __name__ == "__main__":
    main()
