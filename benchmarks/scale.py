"""How a job on a Ray cluster grows with its workers, and what each item costs its driver."""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

from harness.quick_upstream import quick_upstream
from harness.report import note, print_machine, print_table
from harness.setting import MODEL, ROOT, model_folder, new_photo
from PIL import Image

PYTHON = Path(os.environ["OMMAT_EXTRAS"]) / "bin" / "python"


def run_on_cluster(folder: Path, jobs: list[dict[str, object]]) -> list[dict[str, float]]:
    """Ray is in the extras' environment and not in the peers', so the driver is a process of its own."""
    paths = os.pathsep.join([os.environ["PYTHONPATH"], str(ROOT / "tests" / "support")])
    command = [str(PYTHON), "-P", str(Path(__file__).parent / "harness" / "ray_driver.py"), json.dumps(jobs)]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | {"PYTHONPATH": paths}, stdout=subprocess.PIPE, check=True
    )
    measured: list[dict[str, float]] = json.loads(done.stdout.splitlines()[-1])
    return measured


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=96)
    parser.add_argument("--rows", type=int, default=30_000, help="for the mock upstream")
    options = parser.parse_args()
    print_machine()

    with tempfile.TemporaryDirectory() as scratch, quick_upstream() as upstream:
        folder = Path(scratch)
        Image.new("RGB", (8, 8)).save(folder / "dot.png")
        (folder / "photos").mkdir()
        for seed in range(options.photos):
            (folder / "photos" / f"{seed:04}.jpg").write_bytes(new_photo(seed))
        (folder / "rows.csv").write_text("image,n\n" + "".join(f"dot.png,{n}\n" for n in range(options.rows)))
        real = {"source": "photos", "prompt": "Which is it?", "choices": ["house", "boat"], "detail": "low"}
        local = real | {"model": str(model_folder()), "threads": 1}
        mocked = {"source": "rows.csv", "prompt": "Row {n}?", "upstream": f"{upstream.url}/v1", "workers": 2}
        note(f"labelling {options.photos} photos with {MODEL}, then {options.rows:,} rows with a mock upstream")
        one, two, mock = run_on_cluster(folder, [local | {"workers": 1}, local | {"workers": 2}, mocked])

    print_table(
        ["One-thread workers", "Whole job", "From the first worker's start on items", "Against one"],
        *(
            [name, f"{run['seconds']:.1f} s", f"{run['working']:.1f} s", f"{one['working'] / run['working']:.2f}x"]
            for name, run in [("1", one), ("2", two)]
        ),
    )
    print_table(
        ["The driver's CPU time for each item", ""],
        *(
            [name, f"{1e6 * mock[key] / options.rows:.0f} µs"]
            for name, key in [("Listing", "cpu_before"), ("Feeding workers", "cpu_feeding"), ("Writing", "cpu_after")]
        ),
    )


if __name__ == "__main__":
    main()
