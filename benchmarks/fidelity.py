"""How far fast strays from f32 on a folder of pictures: the mean KL divergence a token, teacher-forced."""

import argparse
import json
import subprocess
from pathlib import Path

from harness.report import print_machine, print_table
from harness.setting import BUILD, MODEL


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds pictures and nothing else")
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--detail", default="auto", choices=["low", "auto", "high"])
    parser.add_argument("--weights", default="q8", choices=["q8", "q4"])
    options = parser.parse_args()

    pictures = sorted(options.folder.iterdir())
    command = [BUILD / "divergence", options.model, options.detail, options.weights, *pictures]
    result = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    same = f"{result['same_top_token']} of {result['tokens']}"
    print_machine()
    print_table(
        ["Model", "Detail", "Pictures", "Mean KL", "Same top token"],
        [options.model, options.detail, str(len(pictures)), f"{result['mean_kl']:.4f}", same],
    )


if __name__ == "__main__":
    main()
