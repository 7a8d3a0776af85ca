"""--weights q4 beside llama.cpp's Q4_0 on SmolVLM2: how far each strays from float32, and how fast each is."""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from harness.client import Server, serving
from harness.llama_library import LlamaDecoder, q4_0_file
from harness.report import note, print_machine, print_table
from harness.setting import BUILD, PEERS, model_folder
from PIL import Image
from transformers import AutoImageProcessor, AutoModelForImageTextToText, AutoProcessor

MODEL = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
QUESTION = "Describe this picture in detail."  # as divergence.cpp asks
TEXT = "word" + " word" * 247
PROMPT_TOKENS = 256  # with the template
ANSWER_TOKENS = 48


def on_white(file: Path) -> Image.Image:
    picture = Image.open(file).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB")


def llama_divergence(pictures: list[Path], answers: list[list[int]], threads: int) -> tuple[float, int]:
    """The summed KL, and the same top tokens. llama.cpp is given the oracle's own embeddings, of pictures and text."""
    processor = AutoProcessor.from_pretrained(model_folder(MODEL))
    processor.image_processor = AutoImageProcessor.from_pretrained(model_folder(MODEL), backend="pil")
    oracle = AutoModelForImageTextToText.from_pretrained(model_folder(MODEL), dtype=torch.float32)
    messages = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": QUESTION}]}]
    text = processor.apply_chat_template(messages, add_generation_prompt=True)
    decoder = LlamaDecoder(q4_0_file(MODEL), threads)
    total, same = 0.0, 0
    for file, answer in zip(pictures, answers, strict=True):
        inputs = processor(text=text, images=[on_white(file)], do_image_splitting=False, return_tensors="pt")
        tokens = torch.tensor([inputs["input_ids"][0].tolist() + answer[:-1]])
        with torch.inference_mode():
            out = oracle(tokens, pixel_values=inputs["pixel_values"], output_hidden_states=True)
        exact = out.logits[0, -len(answer) :].double().log_softmax(-1)
        if exact.argmax(-1).tolist() != answer:
            raise RuntimeError(f"{file}: ommat's f32 and transformers answer differently")
        rounded = torch.tensor(decoder.last_logits(out.hidden_states[0][0].numpy(), len(answer))).double()
        total += float((exact.exp() * (exact - rounded.log_softmax(-1))).sum())
        same += int((rounded.argmax(-1) == exact.argmax(-1)).sum())
    return total, same


def compare_fidelity(folder: Path, threads: int) -> None:
    pictures = sorted(folder.iterdir())
    command: list[str | Path] = [BUILD / "divergence", MODEL, "low", "q4", *pictures]
    ours = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    total, same = llama_divergence(pictures, ours["answers"], threads)
    count = ours["tokens"]
    print_table(
        [f"{len(pictures)} pictures", "Mean KL", "Same top token"],
        ["ommat, q4", f"{ours['mean_kl']:.4f}", f"{ours['same_top_token']} of {count}"],
        ["llama.cpp, Q4_0", f"{total / count:.4f}", f"{same} of {count}"],
    )


def ommat_rates(server: Server, number: int) -> tuple[float, float]:
    """Tokens a second, of a prompt that no cache holds and of its answer."""
    reply, _ = server.ask(TEXT, max_tokens=1 + ANSWER_TOKENS, ignore_eos=True, cache_salt=str(number))
    if reply["usage"]["prompt_tokens"] != PROMPT_TOKENS:
        raise RuntimeError(f"the prompt is not of {PROMPT_TOKENS} tokens: {reply['usage']}")
    timings = reply["ommat_timings"]
    return 1000 * PROMPT_TOKENS / timings["prefill_ms"], 1000 * ANSWER_TOKENS / timings["decode_ms"]


def llama_rates(decoder: LlamaDecoder, number: int) -> tuple[float, float]:
    """As llama-bench measures: random inputs, and no sampling."""
    rows = np.random.default_rng(number).standard_normal((PROMPT_TOKENS + ANSWER_TOKENS, decoder.width), np.float32)
    start = time.perf_counter()
    decoder.last_logits(rows[:PROMPT_TOKENS], 1)
    prefilled = time.perf_counter()
    for place in range(PROMPT_TOKENS, len(rows)):
        decoder.last_logits(rows[place : place + 1], 1, place)
    return PROMPT_TOKENS / (prefilled - start), ANSWER_TOKENS / (time.perf_counter() - prefilled)


def compare_speed(rounds: int, threads: int) -> None:
    contenders: dict[str, Callable[[int], tuple[float, float]]] = {}
    with contextlib.ExitStack() as stack:
        for weights in ("q4", "q8"):
            command = [str(BUILD / "ommat"), "serve", "--model", MODEL, "--threads", str(threads), "--weights", weights]
            command += ["--no-drafts"]
            server = stack.enter_context(serving(command, PEERS / f"weights-{weights}.log"))
            contenders[f"ommat, {weights}"] = partial(ommat_rates, server)
        for setting in ("on", "off"):
            decoder = LlamaDecoder(q4_0_file(MODEL), threads, flash_attention=setting == "on")
            contenders[f"llama.cpp, Q4_0, flash attention {setting}"] = partial(llama_rates, decoder)
        runs: dict[str, list[tuple[float, float]]] = {name: [] for name in contenders}
        for number in range(rounds):
            note(f"round {number + 1} of {rounds}")
            for name, measure in contenders.items():
                runs[name].append(measure(number))
    medians = {name: [statistics.median(column) for column in zip(*run, strict=True)] for name, run in runs.items()}
    best = [max(row[phase] for name, row in medians.items() if name.startswith("llama")) for phase in (0, 1)]
    print_table(
        ["", "Prefill", "Decoding"],
        *([name, *(f"{rate:.1f} tokens/s" for rate in row)] for name, row in medians.items()),
        ["q4 against Q4_0's best", *(f"{a / b:.2f}x" for a, b in zip(medians["ommat, q4"], best, strict=True))],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", help="holds pictures and nothing else; without it, only speed")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5, help="of speed; with 0, only fidelity")
    options = parser.parse_args()
    print_machine()
    if options.rounds:
        compare_speed(options.rounds, options.threads)
    if options.folder:
        compare_fidelity(options.folder, options.threads)


if __name__ == "__main__":
    main()
