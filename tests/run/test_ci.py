""".ci/run in a scratch checkout, with stand-ins for everything that it calls."""

import shutil
import subprocess

import pytest
from reference_cases import DOCLING, SMOLLM, SMOLVLM, SMOLVLM2

STAND_IN = """#!/bin/sh
call=$(echo "${0##*/}" "$@")
echo "$call CI=$CI" >> "$CALLS"
[ "$call" != "$FAILS" ] || { echo "$call went wrong"; exit 1; }
"""
APT = "apt-get install -y -qq --no-install-recommends ca-certificates fish qemu-user googletest"
STEPS = ["run setup --tests", APT, "run setup --extras --linters", "run --version"]
STEPS += ["lint", "arm", "run test", "run test --extras"]
DOWNLOADS = [
    f"run exec build/ommat generate --model {model} --threads 1 --max-tokens 1 Hello"
    for model in (SMOLVLM, SMOLVLM2, SMOLLM, DOCLING)
]
DOWNLOADS += ["run exec build/ommat embed docs/example.png --threads 1 --out build/example-embedding"]


@pytest.fixture
def run_ci(root, tmp_path):
    """On a machine that lacks only fish and qemu. Gives the finished process, and the calls that it made."""
    for folder in ("project/.ci", "bin", "shared/samples"):
        (tmp_path / folder).mkdir(parents=True)
    shutil.copy(root / ".ci/run", tmp_path / "project/.ci")
    for program in (
        "project/run",
        "project/.ci/lint",
        "project/.ci/arm",
        "bin/apt-get",
        "bin/chromium",
        "bin/curl",
        "bin/wget",
    ):
        (tmp_path / program).write_text(STAND_IN)
        (tmp_path / program).chmod(0o755)
    for program in ("bash", "cat", "dirname", "mktemp", "nice", "rm", "tee"):
        (tmp_path / "bin" / program).symlink_to(shutil.which(program))

    def run(**variables):
        calls = tmp_path / "calls"
        calls.write_text("")
        variables |= {"PATH": str(tmp_path / "bin"), "CALLS": str(calls)}
        command = ["bash", "project/.ci/run"]
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=60)
        return done, calls.read_text().splitlines()

    return run


def test_every_step_runs_once_under_the_rules_of_ci(run_ci):
    done, calls = run_ci()
    assert done.returncode == 0, done.stderr
    assert sorted(calls) == sorted(f"{step} CI=true" for step in [*STEPS, *DOWNLOADS, "apt-get update -qq"])


@pytest.mark.parametrize("step", STEPS)
def test_any_failed_step_is_shown_and_fails_the_run(run_ci, step):
    done, _ = run_ci(FAILS=step)
    assert done.returncode == 1 and f"{step} went wrong" in done.stdout and "FAILED" in done.stdout


def test_a_failed_download_is_shown_and_left_to_the_tests(run_ci):
    done, calls = run_ci(FAILS=DOWNLOADS[0])
    assert done.returncode == 0 and f"{DOWNLOADS[0]} went wrong" in done.stdout and "run test CI=true" in calls


def test_absent_samples_stop_it_at_once_unless_skips_are_allowed(run_ci, tmp_path):
    (tmp_path / "shared/samples").rename(tmp_path / "elsewhere")
    done, calls = run_ci()
    assert (done.returncode, calls) == (1, []) and "OMMAT_SAMPLES" in done.stderr
    assert run_ci(OMMAT_SAMPLES=str(tmp_path / "elsewhere"))[0].returncode == 0
    assert "run test CI=false" in run_ci(CI="false")[1]
