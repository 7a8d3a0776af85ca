"""A new 13-tile photo through ommat, llama-server (Q8_0), OpenVINO and PyTorch, at equal threads."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.client import picture_part
from harness.llama import llama_server
from harness.matmul import TILE_OPERATIONS, own_rates
from harness.report import kernels_in_use, medians, note, print_machine, print_table
from harness.setting import BUILD, MODEL, ROOT, model_folder, new_photo, peak_memory

PROMPT = "Describe this picture in great detail."
TILES = 13
ANSWER_TOKENS = 128
NUMBER_TYPES = ["float32", "bfloat16"]
# Holds OpenVINO and oneDNN to the vectors of OMMAT_KERNELS, on a CPU that has wider ones.
PEER_LIMITS = {"avx2": "AVX2", "avx-vnni": "AVX2_VNNI"}


@dataclass
class Figures:
    first_token: float
    decoding: float
    memory: float
    prompt_tokens: int
    encoding: float = 0
    answer_tokens: int = 0


def run_ommat(threads: int, *arguments: str | Path) -> tuple[Any, float, float]:
    """The completion, the whole process's seconds, and its peak memory."""
    flags = ["--json", "--no-drafts", "--threads", str(threads)]
    command = [BUILD / "measure_process", BUILD / "ommat", "generate", *flags, *arguments]
    completion, cost = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    seconds, mebibytes = map(float, cost.split())
    return json.loads(completion), seconds, mebibytes


def measure_ommat(photo: Path, threads: int) -> Figures:
    """Its time to the first token holds its start-up and exit too, while the peers are running already."""
    completion, seconds, memory = run_ommat(
        threads, "--model", MODEL, "--detail", "high", "--max-tokens", str(ANSWER_TOKENS), "--image", photo, PROMPT
    )
    usage, timings = completion["usage"], completion["ommat_timings"]
    if timings["media_tokens_encoded"] != TILES * 64:
        raise RuntimeError(f"ommat did not encode {TILES} tiles: {timings}")
    decode = timings["decode_ms"] / 1000
    rate = (usage["completion_tokens"] - 1) / decode
    return Figures(seconds - decode, rate, memory, usage["prompt_tokens"], timings["encode_ms"] / 1000)


def measure_start_up(model: str, threads: int) -> float:
    """A whole process that loads the model and says one token."""
    return statistics.median(run_ommat(threads, "--model", model, "--max-tokens", "1", "Hi")[1] for _ in range(5))


def measure_llama(photo: Path, threads: int, flash_attention: str) -> Figures:
    # One slot, a short context and no prompt cache give it its least memory.
    with llama_server(threads, "-np", "1", "-c", "2048", "--cache-ram", "0", "-fa", flash_attention) as server:
        server.ask("Hi", max_tokens=4)
        reply, seconds = server.ask(picture_part(photo.read_bytes()), PROMPT, max_tokens=ANSWER_TOKENS)
        timings, prompt_tokens = reply["timings"], reply["usage"]["prompt_tokens"]
        if prompt_tokens // 64 != TILES:
            raise RuntimeError(f"llama-server's {prompt_tokens} prompt tokens are not {TILES} tiles")
        first_token = seconds - timings["predicted_ms"] / 1000
        return Figures(first_token, timings["predicted_per_second"], peak_memory(server.pid), prompt_tokens)


def run_module(name: str, threads: int, *arguments: object) -> Any:
    command = [sys.executable, "-m", f"harness.{name}", *map(str, arguments)]
    environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, cwd=ROOT / "benchmarks", env=environment)
    return json.loads(done.stdout)


def median_of(runs: list[Figures]) -> Figures:
    return Figures(*(statistics.median(values) for values in zip(*(vars(run).values() for run in runs), strict=True)))


def take_turns(
    rounds: int, threads: int, whole_peers: bool, number_types: list[str]
) -> tuple[dict[str, Figures], dict[str, float], dict[str, float]]:
    """Contenders alternate, so that a noisy neighbour slows them alike.

    Returns the whole runs, the peers' seconds for a tile, and the matrix rates.
    """
    runs: dict[str, list[Figures]] = {}
    encoders, rates = [], []
    with tempfile.TemporaryDirectory() as folder:
        photo = Path(folder) / "photo.jpg"
        for number in range(rounds):
            note(f"round {number + 1} of {rounds}")
            photo.write_bytes(new_photo(number))
            openvino = run_module("openvino_encoder", threads, TILES, threads)
            runs.setdefault("ommat", []).append(measure_ommat(photo, threads))
            encoders.append({f"OpenVINO, {openvino['type']}": openvino["seconds"] / TILES})
            if "bfloat16" in number_types:
                encoders[-1]["PyTorch, bfloat16"] = run_module("torch_encoder", threads, TILES, threads)
            rates.append(own_rates(threads) | run_module("matmul", threads))
            for setting in ("on", "off") if whole_peers else ():
                name = f"llama-server Q8_0, flash attention {setting}"
                runs.setdefault(name, []).append(measure_llama(photo, threads, setting))
        for number_type in number_types if whole_peers else ():
            name = f"transformers, {number_type}"
            note(name)
            runs[name] = [Figures(**run_module("reference", threads, photo, PROMPT, 32, threads, number_type))]
    return {name: median_of(figures) for name, figures in runs.items()}, medians(encoders), medians(rates)


def print_whole(results: dict[str, Figures], start_up: float) -> None:
    print_table(
        ["", "Prompt tokens", "To the first token", "Decoding", "Peak memory"],
        *(
            [
                name,
                f"{f.prompt_tokens:.0f}",
                f"{f.first_token:.2f} s",
                f"{f.decoding:.0f} tokens/s",
                f"{f.memory:.0f} MiB",
            ]
            for name, f in results.items()
        ),
    )
    ours = results["ommat"]
    llama = [figures for name, figures in results.items() if name.startswith("llama")]
    print_table(
        ["ommat against llama-server's best", ""],
        ["To the first token", f"{min(f.first_token for f in llama) / ours.first_token:.2f}x as fast"],
        ["Decoding", f"{ours.decoding / max(f.decoding for f in llama):.2f}x as fast"],
        ["Peak memory", f"{ours.memory / min(f.memory for f in llama):.2f}x as much"],
    )
    print(
        f"\nStart-up: {start_up:.2f} s, {start_up / (ours.first_token - start_up):.1%} of the rest of the photo's time"
    )


def print_encoder(seconds: float, peers: dict[str, float], rates: dict[str, float]) -> None:
    print_table(
        ["The encoder alone", "Seconds a tile", "ommat's rate"],
        ["ommat", f"{seconds:.3f}", ""],
        *([name, f"{theirs:.3f}", f"{theirs / seconds:.2f}x"] for name, theirs in peers.items()),
    )
    encoder = TILE_OPERATIONS / seconds / 1e9
    in_bytes = kernels_in_use() != "portable"
    best = max(rate for name, rate in rates.items() if in_bytes or not name.endswith("8"))
    print_table(
        ["On the encoder's shapes", "G operations a second"],
        *([f"Best matmul: {name}", f"{rate:.0f}"] for name, rate in rates.items()),
        ["ommat's whole encoder", f"{encoder:.0f} ({encoder / best:.0%} of the best for its number type)"],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--encoder-only", action="store_true", help="leave out llama-server and transformers")
    parser.add_argument("--torch", nargs="*", choices=NUMBER_TYPES, default=NUMBER_TYPES, help="PyTorch's number types")
    options = parser.parse_args()
    model_folder()
    if limit := PEER_LIMITS.get(kernels_in_use()):
        os.environ["ONEDNN_MAX_CPU_ISA"] = limit

    results, peers, rates = take_turns(options.rounds, options.threads, not options.encoder_only, options.torch)
    print_machine()
    print(f"{MODEL}, {TILES} tiles, {options.threads} threads, medians of {options.rounds} rounds")
    if not options.encoder_only:
        print_whole(results, measure_start_up(MODEL, options.threads))
    print_encoder(results["ommat"].encoding / TILES, peers, rates)


if __name__ == "__main__":
    main()
