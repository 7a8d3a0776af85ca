"""This build beside another release of ommat, with the default model: a label job, decoding, and a stream's pauses."""

import argparse
import json
import os
import shutil
import statistics
import tempfile
from pathlib import Path

from harness.client import picture_part, serving
from harness.report import medians, note, print_machine, print_table
from harness.setting import BUILD, PEERS, model_folder, new_photo
from label import measured
from server import fresh, longest_pause, total_rate

DEFAULT_MODEL = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
PAUSES = 3


def copy_photos(classes: list[Path], each: int, folder: Path) -> int:
    photos = [photo for kind in classes for photo in sorted(kind.iterdir())[:each]]
    for number, photo in enumerate(photos):
        shutil.copyfile(photo, folder / f"{number:04}{photo.suffix}")
    return len(photos)


def label(program: Path, photos: Path, choices: list[str], threads: int) -> tuple[float, float, list[str]]:
    """A whole process's seconds and peak MiB, and each photo's label."""
    prompt = f"Which of these is shown: {', '.join(choices)}? Answer briefly."
    flags = ["--prompt", prompt, "--choices", ",".join(choices), "--threads", str(threads), "--export", "jsonl"]
    with tempfile.TemporaryDirectory() as out:
        seconds, memory = measured([program, "label", photos, "--out", out, *flags])
        rows = map(json.loads, (Path(out) / "labels.jsonl").read_text().splitlines())
        return seconds, memory, [row["answer"] for row in rows]


def serve(program: Path, threads: int) -> dict[str, float]:
    with serving([str(program), "serve", "--threads", str(threads)], PEERS / "ommat-server.log") as server:
        completion = server.ask("Tell a story.", max_tokens=128, ignore_eos=True)[0]
        tile = picture_part(new_photo(next(fresh)), "low")
        one_tile = server.ask(tile, "What is this?", max_tokens=1)[1]
        pause = statistics.median(longest_pause(server, "low")[0] for _ in range(PAUSES))
        return {
            "Decoding one stream, tokens/s": 127_000 / completion["ommat_timings"]["decode_ms"],
            "Decoding eight streams, tokens/s": total_rate(server),
            "One tile to the first token, s": one_tile,
            "A stream's longest pause beside it, s": pause,
            "That pause over that request's time": pause / one_tile,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the other release's build/ommat")
    parser.add_argument("folder", type=Path, help="holds a folder of photos for each choice")
    parser.add_argument("--limit", type=int, default=4, help="photos of each choice")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    model_folder(DEFAULT_MODEL)

    classes = sorted(path for path in options.folder.iterdir() if path.is_dir())
    programs = [BUILD / "ommat", options.program.resolve()]
    rounds: list[list[dict[str, float]]] = [[], []]
    labels: list[list[str]] = [[], []]
    with tempfile.TemporaryDirectory() as photos:
        count = copy_photos(classes, options.limit, Path(photos))
        for number in range(options.rounds):
            note(f"round {number + 1} of {options.rounds}")
            for side, program in enumerate(programs):
                choices = [kind.name for kind in classes]
                seconds, memory, labels[side] = label(program, Path(photos), choices, options.threads)
                job = {"Labelling, photos/s": count / seconds, "Its peak memory, MiB": memory}
                rounds[side].append(job | serve(program, options.threads))

    ours, theirs = map(medians, rounds)
    print_machine()
    print(f"{count} photos, {len(classes)} choices, {options.threads} threads, medians of {options.rounds} rounds")
    rows = ([name, f"{ours[name]:.3g}", f"{theirs[name]:.3g}", f"{ours[name] / theirs[name]:.2f}x"] for name in ours)
    print_table(["", "This build", "The other", "Ratio"], *rows)
    print(f"\nThe same label for {sum(a == b for a, b in zip(*labels, strict=True))} of {count} photos")


if __name__ == "__main__":
    main()
