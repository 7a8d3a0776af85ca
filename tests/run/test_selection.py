"""Which tests run, and which skips CI accepts, with the real pytest, CTest and GoogleTest on scratch projects."""

import os
import re
import shutil
import subprocess
import sys

import pytest
import skips

# No CPU has the first of these made-up sets, and every one has the second.
SETS = 'import skips; skips.FLAGS.update({"lacked": {"no_such_flag"}, "present": {"sse2"}})\n'


@pytest.fixture
def run_pytest(root, tmp_path):
    """With the project's settings and plugins, on files given as name=text."""
    shutil.copy(root / "pyproject.toml", tmp_path)
    shutil.copytree(root / "tests/support", tmp_path / "tests/support")
    (tmp_path / "tests/conftest.py").write_text(SETS)

    def run(*flags, ci="true", **files):
        for name, text in files.items():
            (tmp_path / f"tests/{name}.py").write_text(f"import pytest\n{text}\n")
        command = [sys.executable, "-m", "pytest", "-rA", *flags]
        return subprocess.run(command, cwd=tmp_path, env=os.environ | {"CI": ci}, capture_output=True, text=True)

    return run


def test_each_test_runs_in_one_of_the_two_runs(run_pytest):
    mixed = '@pytest.mark.parametrize("at", ["disk", pytest.param("s3", marks=pytest.mark.extras)])\n'
    plain = run_pytest(test_mixed=mixed + "def test_read(at): pass", test_torch_dataset="import absent")
    extras = run_pytest("--extras", test_torch_dataset="def test_load(): pass")
    assert (plain.returncode, extras.returncode) == (0, 0)
    assert re.findall("PASSED .*::(.*)", plain.stdout) == ["test_read[disk]"]
    assert re.findall("PASSED .*::(.*)", extras.stdout) == ["test_read[s3]", "test_load"]
    assert [run.stdout.count("./run test --extras") for run in (plain, extras)] == [1, 0]


SKIPS = {
    "call": "def test_it(): pytest.skip({!r})",
    "mark": "@pytest.mark.skipif(True, reason={!r})\ndef test_it(): pass",
    "fixture": "@pytest.fixture(scope='session')\ndef tool(): pytest.skip({!r})\ndef test_it(tool): pass",
    "collection": "pytest.importorskip('absent', reason={!r})",
}


@pytest.mark.parametrize("way", SKIPS)
def test_pytest_fails_a_skip_only_in_ci_and_unless_the_cpu_excuses_it(run_pytest, way):
    refused = run_pytest(test_skips=SKIPS[way].format("no fish"), test_other="def test_it(): pass")
    assert refused.returncode != 0 and f"skipped (no fish); {skips.RULE}" in refused.stdout
    for allowed in (run_pytest(ci=""), run_pytest(test_skips=SKIPS[way].format("this CPU lacks lacked"))):
        assert allowed.returncode == 0 and "1 passed, 1 skipped" in allowed.stdout


@pytest.mark.parametrize("way", ["call", "collection"])
def test_parallel_workers_fail_a_skip_too(run_pytest, tmp_path, way):
    done = run_pytest("--numprocesses=2", f"--basetemp={tmp_path / 'scratch'}", test_skips=SKIPS[way].format("no fish"))
    assert done.returncode != 0 and f"skipped (no fish); {skips.RULE}" in done.stdout


def test_an_expected_failure_is_no_way_round(run_pytest):
    done = run_pytest(test_skips="@pytest.mark.xfail(reason='later')\ndef test_it(): assert False")
    assert done.returncode == 1 and "expected to fail: later" in done.stdout


def test_a_reason_must_name_a_set_that_the_cpu_really_lacks(monkeypatch):
    cascade_lake = "avx2 fma f16c bmi2 avx512f avx512bw avx512cd avx512dq avx512vl avx512_vnni"
    monkeypatch.setattr(skips, "cpu_flags", lambda: set(cascade_lake.split()))
    names = ["amx", "avx512-vnni", "avx512", "avx-vnni", "avx2", "fish", "amx or fish", ""]
    assert [name for name in names if skips.is_excused(f"this CPU lacks {name}")] == ["amx", "avx-vnni"]
    assert not skips.is_excused("amx")


CMAKE = """cmake_minimum_required(VERSION 3.28)
project(scratch CXX)
find_package(GTest REQUIRED)
include(GoogleTest)
enable_testing()
add_executable(cases cases.cpp)
target_link_libraries(cases GTest::gtest_main)
gtest_discover_tests(cases DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
"""
CASES = """#include <gtest/gtest.h>
TEST(Accepted, Passes) {}
TEST(Accepted, Lacked) { GTEST_SKIP() << "this CPU lacks " << "lacked"; }
TEST(Refused, Present) { GTEST_SKIP() << "this CPU lacks present"; }
TEST(Refused, Other) { puts("this CPU lacks lacked"); GTEST_SKIP() << "no fish"; }
TEST(Refused, Silent) { GTEST_SKIP(); }
TEST(Refused, DISABLED_Off) {}
"""


def test_googletests_skips_are_judged_from_ctests_results(tmp_path, monkeypatch):
    def run(*command):
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    (tmp_path / "CMakeLists.txt").write_text(CMAKE)
    (tmp_path / "cases.cpp").write_text(CASES)
    for command in (
        ["cmake", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={sys.prefix}", "."],
        ["ninja"],
        ["ctest", "--output-junit", "all.xml"],
        ["ctest", "--output-junit", "passed.xml", "-R", "Passes"],
    ):
        done = run(*command)
        assert done.returncode == 0, done.stdout + done.stderr

    monkeypatch.setattr(skips, "FLAGS", {"lacked": {"no_such_flag"}, "present": {"sse2"}})
    refused = {complaint.split()[0] for complaint in skips.ctest_complaints(tmp_path / "all.xml")}
    assert refused == {f"Refused.{name}" for name in ("Present", "Other", "Silent", "Off")}
    failed, passed = (run(sys.executable, skips.__file__, file) for file in ("all.xml", "passed.xml"))
    assert failed.returncode == 1 and "Refused.Other was skipped (no fish)" in failed.stderr
    assert (passed.returncode, passed.stderr) == (0, "")
