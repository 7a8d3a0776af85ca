"""What each --detail and --precision buys: accuracy and cost on a folder of class folders, from ommat eval."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from harness.report import note, print_machine, print_table
from harness.setting import BUILD, MODEL, ROOT

SAMPLES = Path(os.environ.get("OMMAT_SAMPLES", ROOT.parent / "shared" / "samples"))

# The first is what the others are compared with.
VARIANTS = {
    "low": ("choices", "low", "fast"),
    "free-text": ("free text", "low", "fast"),
    "f32": ("choices", "low", "f32"),
    "auto": ("choices", "auto", "fast"),
    "high": ("choices", "high", "fast"),
}


def evaluate(arguments: list[str], out: Path) -> Any:
    done = subprocess.run([BUILD / "ommat", "eval", *arguments, "--out", out], stdout=subprocess.DEVNULL)
    if done.returncode != 0:
        sys.exit(done.returncode)
    return json.loads((out / "summary.json").read_text())


def children_cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def figures(summary: Any, cpu_seconds: float) -> list[str]:
    rate, cost, change = summary["pass_rate_over_cases"], summary["cost_per_case"], summary["comparison"]
    return [
        f"{summary['passed']} of {summary['cases']}",
        f"{rate['value']:.1%} ({rate['low']:.1%} to {rate['high']:.1%})",
        f"{cost['prompt_tokens']:.0f} + {cost['completion_tokens']:.0f}",
        f"{cost['seconds']:.2f}; {cpu_seconds / summary['cases']:.2f}",
        f"+{len(change['fixed'])} -{len(change['broken'])}, p = {change['p_value']:.2g}" if change else "",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=SAMPLES / "clothing-150")
    parser.add_argument("--limit", type=int, default=1, help="pictures of each class; 0 takes all (default: 1)")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--prompt", help="default: eval's own, which lists the classes")
    parser.add_argument("--threads")
    parser.add_argument("--keep", type=Path, help="keep the results and reports in this new folder")
    options = parser.parse_args()
    if not options.folder.is_dir():
        parser.error(f"{options.folder} is no folder; name one that has a folder of pictures for each class")
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists, and a resumed job would seem to cost nothing; name a new folder")

    classes = sum(path.is_dir() and not path.name.startswith(".") for path in options.folder.iterdir())
    shared = [str(options.folder), "--model", options.model]
    for flag, value in [
        ("--limit", options.limit * classes),
        ("--prompt", options.prompt),
        ("--threads", options.threads),
    ]:
        shared += [flag, str(value)] if value else []

    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        results = options.keep or Path(scratch)
        for name in options.variants:
            answers, detail, precision = VARIANTS[name]
            note(f"{answers}, --detail {detail}, --precision {precision}")
            arguments = [*shared, "--detail", detail, "--precision", precision]
            arguments += ["--free-text", "--max-tokens", "64"] if answers == "free text" else []
            arguments += ["--compare", str(results / options.variants[0])] if name != options.variants[0] else []
            before = children_cpu_seconds()
            summary = evaluate(arguments, results / name)
            rows.append([answers, detail, precision, *figures(summary, children_cpu_seconds() - before)])

    print_machine()
    print(f"\n{options.model} on {options.folder.name}")
    heads = ["Right", "Accuracy (95% interval)", "Tokens a picture", "Seconds a picture; of CPU", "Against the first"]
    print_table(["Answers", "Detail", "Precision", *heads], *rows)


if __name__ == "__main__":
    main()
