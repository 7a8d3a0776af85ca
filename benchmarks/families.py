"""Qwen3-VL, Qwen3.5 and Gemma 4 at their published 2B shapes, with random weights, beside transformers."""

import argparse
import importlib
import io
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from harness.client import Server, picture_part, serving
from harness.report import note, print_machine, print_table
from harness.setting import BUILD, PEERS, ROOT, new_photo, peak_memory
from PIL import Image

sys.path.append(str(ROOT / "tests" / "support"))
family_models = importlib.import_module("family_models")

PROMPT = "What is this?"
MODELS = ["Qwen3-VL-2B", "Qwen3.5-2B", "gemma-4-E2B"]
DTYPES = ["float32", "bfloat16"]


@dataclass
class Figures:
    prompt_tokens: int
    first_token: float
    decoding: float
    memory: float
    logprob: float  # of the first token: a check that the contenders compute the same thing


def checkpoint(name: str) -> Path:
    folder = PEERS / "random-weights" / name
    if not (folder / "config.json").exists():  # it is written last
        note(f"writing {folder}")
        family_models.write_model(folder, name)
    return folder


def ask(server: Server, photo: Path, tokens: int) -> Figures:
    settings = {"max_tokens": tokens, "ignore_eos": True, "logprobs": True}
    reply, seconds = server.ask(picture_part(photo.read_bytes()), PROMPT, **settings)
    decode = reply["ommat_timings"]["decode_ms"] / 1000
    logprob = reply["choices"][0]["logprobs"]["content"][0]["logprob"]
    prompt_tokens = reply["usage"]["prompt_tokens"]
    return Figures(prompt_tokens, seconds - decode, (tokens - 1) / decode, peak_memory(server.pid), logprob)


def measure_ommat(folder: Path, weights: str, photos: list[Path], tokens: int, threads: int) -> list[Figures]:
    command = [str(BUILD / "ommat"), "serve", "--model", str(folder), "--weights", weights, "--threads", str(threads)]
    command += ["--no-drafts"]
    with serving(command, PEERS / "families.log") as server:
        server.ask("Hi", max_tokens=2)
        return [ask(server, photo, tokens) for photo in photos]


def measure_transformers(folder: Path, dtype: str, photos: list[Path], tokens: int, threads: int) -> list[Figures]:
    command = [sys.executable, "-m", "harness.family_reference", str(folder), dtype, PROMPT, str(tokens)]
    command += map(str, photos)
    environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, cwd=ROOT / "benchmarks", env=environment)
    return [Figures(**figures) for figures in json.loads(done.stdout)]


def summary(runs: list[Figures]) -> Figures:
    first_token = statistics.median(run.first_token for run in runs)
    decoding = statistics.median(run.decoding for run in runs)
    return replace(runs[0], first_token=first_token, decoding=decoding, memory=runs[-1].memory)


def compare(name: str, dtypes: list[str], photos: list[Path], tokens: int, threads: int) -> None:
    """One contender after another, since they do not fit in memory together."""
    results: dict[str, Figures] = {}
    for setting in ("q8", dtypes[0], "q4", *dtypes[1:]):
        measure = measure_transformers if "float" in setting else measure_ommat
        # Where the CPU has no instructions for bfloat16, one picture takes as long as three in float32.
        runs = measure(checkpoint(name), setting, photos[:1] if setting == "bfloat16" else photos, tokens, threads)
        note(f"{name}, {setting}: " + "; ".join(f"{f.first_token:.1f} s, {f.decoding:.2f} tokens/s" for f in runs))
        results[setting] = summary(runs)
    if len({figures.prompt_tokens for figures in results.values()}) != 1:
        raise RuntimeError(f"the contenders' prompts differ: {results}")

    peers = [results[dtype] for dtype in dtypes]
    soonest, fastest = min(f.first_token for f in peers), max(f.decoding for f in peers)
    title = f"{name}, {peers[0].prompt_tokens} prompt tokens"
    print_table(
        [title, "To the first token", "Decoding", "Peak memory", "First log-probability"],
        *(
            [
                f"{'transformers' if 'float' in setting else 'ommat'}, {setting}",
                f"{f.first_token:.1f} s ({soonest / f.first_token:.2f}x)",
                f"{f.decoding:.2f} tokens/s ({f.decoding / fastest:.2f}x)",
                f"{f.memory / 1024:.1f} GiB",
                f"{f.logprob:.3f}",
            ]
            for setting, f in results.items()
        ),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="default: %(default)s")
    parser.add_argument("--dtype", action="append", choices=DTYPES, help="of transformers; by default both")
    parser.add_argument("--side", type=int, default=448, help="of the picture, in pixels")
    parser.add_argument("--tokens", type=int, default=8, help="of the answer")
    parser.add_argument("--rounds", type=int, default=3, help="each has a new picture")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    print_machine()
    print("Ratios are to the best of transformers.")
    with tempfile.TemporaryDirectory() as folder:
        photos = [Path(folder) / f"{number}.jpg" for number in range(options.rounds)]
        for number, photo in enumerate(photos):
            Image.open(io.BytesIO(new_photo(number))).resize((options.side, options.side)).save(photo)
        for name in options.models:
            compare(name, options.dtype or DTYPES, photos, options.tokens, options.threads)


if __name__ == "__main__":
    main()
