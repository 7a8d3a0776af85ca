"""How the time to the first token grows with a request's tiles, and shrinks with threads."""

import argparse
import contextlib
import io
import json
import os
import statistics
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import count
from pathlib import Path

from harness.client import Server, picture_part, serving
from harness.report import note, print_machine, print_table
from harness.setting import BUILD, MODEL, PEERS, model_folder, new_photo
from PIL import Image

TILES_OF_A_SQUARE = 17
CONTEXT = 16_384  # 170 tiles do not fit the model's own 8,192 tokens


def with_longer_context(folder: Path) -> Path:
    for file in model_folder().iterdir():
        if file.name != "config.json":
            (folder / file.name).symlink_to(file)
    config = json.loads((model_folder() / "config.json").read_text())
    config["text_config"]["max_position_embeddings"] = CONTEXT
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def new_squares() -> Iterator[bytes]:
    for seed in count():
        file = io.BytesIO()
        Image.open(io.BytesIO(new_photo(seed))).resize((512, 512)).save(file, "JPEG", quality=90)
        yield file.getvalue()


def server_with(model: Path, threads: int) -> AbstractContextManager[Server]:
    command = [str(BUILD / "ommat"), "serve", "--model", str(model), "--threads", str(threads)]
    return serving(command, PEERS / f"growth-{threads}.log")


def seconds_for(server: Server, squares: Iterator[bytes], tiles: int) -> tuple[float, float, float]:
    """The whole request's, the encoder's and the prefill's."""
    detail = "low" if tiles == 1 else "high"
    parts = [picture_part(next(squares), detail) for _ in range(max(1, tiles // TILES_OF_A_SQUARE))]
    reply, seconds = server.ask(*parts, "What is this?", max_tokens=1)
    timings = reply["ommat_timings"]
    if timings["media_tokens_encoded"] != tiles * 64:
        raise RuntimeError(f"ommat did not encode {tiles} tiles: {timings}")
    return seconds, timings["encode_ms"] / 1000, timings["prefill_ms"] / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    squares = new_squares()
    cases = [(1, 17), *((options.threads, tiles) for tiles in (17, 1, 34, 85, 170))]
    runs: dict[tuple[int, int], list[tuple[float, float, float]]] = {case: [] for case in cases}
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        model = with_longer_context(Path(folder))
        servers = {threads: stack.enter_context(server_with(model, threads)) for threads in {1, options.threads}}
        for number in range(options.rounds):
            note(f"round {number + 1} of {options.rounds}")
            for (threads, tiles), times in runs.items():
                times.append(seconds_for(servers[threads], squares, tiles))
    medians = {case: [statistics.median(column) for column in zip(*run, strict=True)] for case, run in runs.items()}

    print_machine()
    print(f"{MODEL}, {options.threads} threads, medians of {options.rounds} rounds")
    print_table(
        ["Tiles", "Milliseconds a tile", "Of those, encoder", "Prefill"],
        *(
            [str(tiles), *(f"{1000 * seconds / tiles:.0f}" for seconds in times)]
            for (threads, tiles), times in sorted(medians.items())
            if threads == options.threads
        ),
    )
    gain = medians[1, 17][0] / medians[options.threads, 17][0]
    print(f"\n{options.threads} threads against one, on 17 tiles: {gain:.2f}x")


if __name__ == "__main__":
    main()
