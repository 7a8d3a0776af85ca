"""With CI=true a skipped test fails, unless its reason is "this CPU lacks NAME" and that is so.

This is a pytest plugin, and also a program that judges the file which `ctest --output-junit` wrote: skips.py FILE.
"""

import ctypes
import os
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

AVX512 = {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}
# What /proc/cpuinfo lists for each instruction set.
FLAGS = {
    "amx": AVX512 | {"avx512_vnni", "amx_tile", "amx_int8", "amx_bf16"},
    "avx512-vnni": AVX512 | {"avx512_vnni"},
    "avx512": AVX512,
    "avx-vnni": {"avx2", "avx_vnni"},
    "avx2": {"avx2", "fma", "f16c", "bmi2"},
    "neon-i8mm": {"asimddp", "i8mm"},
    "neon-dot": {"asimddp"},
}
RULE = "in CI a test may be skipped only for an instruction set that the CPU lacks"


def cpu_flags():
    flags = set(re.search(r"^(?:flags|Features)\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)[1].split())
    # A sandbox may list the tiles and yet refuse them to programs.
    arch_prctl, request_permission, tile_data = 158, 0x1023, 18
    if "amx_tile" in flags and ctypes.CDLL(None).syscall(arch_prctl, request_permission, tile_data) != 0:
        flags.remove("amx_tile")
    return flags


def is_excused(reason):
    named = re.fullmatch(r"this CPU lacks (\S+)", reason.strip())
    return named is not None and named[1] in FLAGS and not FLAGS[named[1]] <= cpu_flags()


def judged(report):
    if os.environ.get("CI") != "true" or not report.skipped:
        return report
    if hasattr(report, "wasxfail"):
        reason = f"expected to fail: {report.wasxfail}"
        del report.wasxfail  # or pytest would not count the failure
    else:
        reason = report.longrepr[2].removeprefix("Skipped: ")
    if not is_excused(reason):
        report.outcome, report.longrepr = "failed", f"skipped ({reason}); {RULE}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return judged((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return judged((yield))


def ctest_complaints(results):
    for test in ElementTree.parse(results).iter("testcase"):
        if test.get("status") in ("run", "fail"):
            continue
        reasons = re.findall(r": Skipped\n(.+)", test.findtext("system-out", "")) or ["no reason given"]
        if not all(map(is_excused, reasons)):
            yield f"{test.get('name')} was skipped ({'; '.join(reasons)}); {RULE}"


if __name__ == "__main__":
    sys.exit("\n".join(ctest_complaints(sys.argv[1])) or 0)
