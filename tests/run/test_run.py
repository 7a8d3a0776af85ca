"""./run in a scratch checkout, with stand-ins for the package managers and the build tools."""

import fcntl
import functools
import hashlib
import http.server
import os
import re
import shutil
import subprocess
import threading

import pytest

SYSTEM_PROGRAMS = "bash basename cat chmod cp cut dirname env flock grep ln ls mkdir mv nproc readlink rm rmdir sed"
SYSTEM_PROGRAMS += " sha256sum tail tee touch uname"
PLACEHOLDERS = "environment.yml more.yml .ci/environment.yml tests/environment.yml tests/extras.yml"
PLACEHOLDERS += " packaging/wheel/python310.yml packaging/wheel/python311.yml"
PLACEHOLDERS += " benchmarks/environment.yml benchmarks/lerobot.yml benchmarks/engine.py"

MANAGER = """#!/bin/sh
echo "${0##*/} $*" >> "$CALLS"
echo "solving"
cat > /dev/null
while [ "$1" != --prefix ]; do shift; done
mkdir -p "$2/conda-meta" "$2/bin"
touch "$2/conda-meta/zlib-1.json"
[ -z "$MANAGER_FAILS" ] || exit 1
cp "$STAND_INS"/* "$2/bin"
"""
CMAKE = """#!/bin/sh
echo "cmake $*" >> "$CALLS"
if [ "$1" = --preset ]; then
  [ -z "$STALE_CACHE" ] || [ "$3" = --fresh ] || exit 1
  [ "$2" = release ] && touch build/build.ninja || touch "build-$2/build.ninja"
  touch build/CMakeCache.txt 2> /dev/null || true
elif [ "$1" = -S ]; then
  echo "${5#-D}" > "$4/CMakeCache.txt"
elif [ "$6" = ommat-prefetch ]; then
  cp "$STAND_INS/ommat-prefetch" "$2"
elif [ -e "$2/ommat-prefetch" ] && ! read -r _ < "$DOWNLOADING"; then
  exit 1
elif [ -n "$BUILD_FAILS" ]; then
  echo "main.cpp:1: error: no good"; exit 1
elif [ ! -e "$2/ommat" ]; then
  echo "[1/1] Linking ommat"; cp "$STAND_INS/ommat" "$2"
else
  echo "[0/1] Re-checking globbed directories"; echo "ninja: no work to do."
fi
"""
OMMAT = """#!/bin/sh
case "$1" in
  --read) cat ;;
  --exit) exit "$2" ;;
  --lock) flock --nonblock "$2" ls "$2" ;;
  *) printf '%s|' "$PWD" "$@" ;;
esac
"""
# It holds a lock for as long as it lives, and the build goes on only once it has started.
PREFETCH = """#!/bin/sh
exec 8> "$DOWNLOADING.lock"
flock 8
echo > "$DOWNLOADING"
read -r _ < "$DOWNLOADING.never"
"""
CTEST = """#!/bin/sh
echo "ctest $*" >> "$CALLS"
echo "    Start 1: One.Works"
echo "1/1 Test #1: One.Works ......   Passed    0.01 sec"
echo "100% tests passed"
[ -z "$CTEST_FAILS" ]
"""
PYTHON = """#!/bin/sh
echo "$0 $* build=$OMMAT_BUILD_DIR peers=$OMMAT_PEERS cxx=$CXX"
[ -z "$PYTHON_FAILS" ] && [ "$1" != "$SCRIPT_FAILS" ]
"""


def write_program(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


class Checkout:
    def __init__(self, source, scratch, name="project"):
        self.scratch, self.folder, self.bin = scratch, scratch / name, scratch / "bin"
        for file in ["run", "scripts/environment.sh", "scripts/build.sh", "CMakePresets.json"]:
            (self.folder / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source / file, self.folder / file)
        for file in PLACEHOLDERS.split():
            (self.folder / file).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / file).write_text(f"# {file}\n")
        stand_ins = {"cmake": CMAKE, "ommat": OMMAT, "ommat-prefetch": PREFETCH, "ctest": CTEST, "python": PYTHON}
        for program, text in stand_ins.items():
            write_program(scratch / "stand-ins" / program, text)
        write_program(self.bin / "micromamba", MANAGER)
        for program in SYSTEM_PROGRAMS.split():
            (self.bin / program).symlink_to(shutil.which(program))
        self.variables = {
            "PATH": str(self.bin),
            "HOME": str(scratch),
            "CALLS": str(scratch / "calls"),
            "STAND_INS": str(scratch / "stand-ins"),
        }

    def start(self, *words, program=None, **variables):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        command = [program or self.folder / "run", *words]
        return subprocess.Popen(command, cwd=self.scratch, env=self.variables | variables, text=True, **pipes)

    def run(self, *words, code=0, stdin="", **options):
        process = self.start(*words, **options)
        out, err = process.communicate(stdin, timeout=60)
        assert process.returncode == code, err
        return subprocess.CompletedProcess(words, code, out, err)

    def calls(self, program=""):
        """The stand-ins' calls since this was last asked."""
        log = self.scratch / "calls"
        lines = log.read_text().splitlines() if log.exists() else []
        log.write_text("")
        return [line.replace(f"{self.folder}/", "") for line in lines if line.startswith(program)]


@pytest.fixture
def checkout(root, tmp_path):
    return Checkout(root, tmp_path)


def test_the_first_run_sets_up_and_the_second_is_silent(checkout):
    first = checkout.run("plan", "two words", "")
    assert first.stdout == f"{checkout.scratch}|plan|two words||"
    assert "solving" in first.stderr and "[1/1] Linking" in first.stderr
    assert checkout.calls()[:2] == [
        "micromamba create --yes --prefix .env --file environment.yml",
        "cmake --preset release",
    ]
    assert checkout.run("--exit", "7", code=7).stderr == ""
    [call] = checkout.calls()
    assert call.startswith("cmake --build build ") and call.endswith("--target ommat")


@pytest.mark.parametrize("code", [0, 1])
def test_the_default_model_downloads_for_as_long_as_the_first_build_takes(checkout, code):
    pipe = checkout.scratch / "downloading"
    os.mkfifo(pipe)
    os.mkfifo(f"{pipe}.never")
    checkout.run("generate", "Hello", code=code, DOWNLOADING=str(pipe), BUILD_FAILS="1" * code)
    assert [call.split("--target ")[1] for call in checkout.calls("cmake --build")] == ["ommat-prefetch", "ommat"]
    with open(f"{pipe}.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)


@pytest.mark.parametrize("words", ["generate --model=mine", "serve --upstream URL", "label --help", "embed"])
def test_a_command_without_the_default_model_does_not_download_it(checkout, words):
    checkout.run(*words.split())
    assert not (checkout.folder / "build/ommat-prefetch").exists()


def test_only_tests_install_the_tests_packages(checkout):
    checkout.run()
    assert len(checkout.calls("micromamba")) == 1
    checkout.run("test")
    checkout.run("setup", "--tests")
    assert checkout.calls("micromamba") == ["micromamba install --yes --prefix .env --file tests/environment.yml"]


def test_arm_gets_its_own_compilers(checkout):
    (checkout.bin / "uname").unlink()
    write_program(checkout.bin / "uname", '#!/bin/sh\n[ "$1" = -m ] && echo aarch64 || echo Linux\n')
    (checkout.folder / "environment.yml").write_text("  - gxx_linux-64=14\n")
    variables = checkout.run("exec", "env").stdout
    assert "\nCXX=aarch64-conda-linux-gnu-g++\n" in variables and "_AARCH64_UNKNOWN_LINUX_GNU_LINKER=" in variables
    [call] = checkout.calls()
    assert (checkout.folder / call.split()[-1]).read_text() == "  - gxx_linux-aarch64=14\n"


def test_wheels_are_linked_in_the_ordinary_build(checkout):
    assert f"packaging/wheel/build.py {checkout.folder}/dist " in checkout.run("wheel").stdout
    *_, setting, build = checkout.calls("cmake")
    assert re.findall(r"include/python([\d.]+)", setting) == ["3.10", "3.11", "3.12"]
    assert build.startswith("cmake --build build ") and build.endswith("--target wheel")
    assert "build.py elsewhere " in checkout.run("wheel", "elsewhere").stdout
    assert checkout.calls() == [build]


def test_standard_input_reaches_ommat_through_a_symlink(checkout):
    (checkout.scratch / "link").symlink_to("project/run")
    assert checkout.run("--read", stdin="picture", program=checkout.scratch / "link").stdout == "picture"


@pytest.mark.parametrize("manager", ["mamba", "conda"])
def test_other_managers_create_and_update(checkout, manager):
    (checkout.bin / "micromamba").rename(checkout.bin / manager)
    checkout.run("setup")
    (checkout.folder / "environment.yml").write_text("# changed\n")
    checkout.run("setup")
    assert checkout.calls() == [
        f"{manager} env {verb} --prefix .env --file environment.yml" for verb in ["create", "update"]
    ]


def test_conda_is_found_by_its_variable(checkout):
    conda = (checkout.bin / "micromamba").rename(checkout.scratch / "conda")
    checkout.run("setup", CONDA_EXE=str(conda))
    assert checkout.calls("conda env create")


def test_an_existing_environment_is_updated_in_place_even_after_a_failure(checkout):
    (checkout.folder / ".env/conda-meta").mkdir(parents=True)
    (checkout.folder / ".env/mine").touch()
    checkout.run("setup", code=1, MANAGER_FAILS="1")
    checkout.run("setup")
    assert len(checkout.calls("micromamba install")) == 2
    assert (checkout.folder / ".env/mine").exists()


def test_an_interrupted_creation_is_redone(checkout):
    assert "could not create" in checkout.run("setup", code=1, MANAGER_FAILS="1").stderr
    (checkout.folder / ".env/half").touch()
    checkout.run("setup")
    assert len(checkout.calls("micromamba create")) == 2
    assert not (checkout.folder / ".env/half").exists()


def test_something_else_named_env_is_left_alone(checkout):
    (checkout.folder / ".env").write_text("KEY=value")
    assert "move it away" in checkout.run(code=1).stderr
    assert (checkout.folder / ".env").read_text() == "KEY=value"


def test_a_moved_checkout_is_set_up_anew(checkout):
    checkout.run()
    checkout.calls()
    checkout.folder = checkout.folder.rename(checkout.scratch / "moved")
    checkout.run(STALE_CACHE="1")
    calls = checkout.calls()
    assert calls[0].startswith("micromamba create") and "cmake --preset release --fresh" in calls


def test_only_a_replaced_package_cleans_the_build(checkout):
    checkout.run()
    packages = checkout.folder / ".env/conda-meta"
    (packages / "ruff-1.json").touch()
    checkout.run()
    assert "cmake --build build --target clean" not in checkout.calls()
    (packages / "zlib-1.json").rename(packages / "zlib-2.json")
    checkout.run()
    assert "cmake --build build --target clean" in checkout.calls()


def test_more_packages_are_added_once(checkout):
    for _ in range(2):
        checkout.run("setup", "--with", "project/more.yml")
    assert checkout.calls()[1:] == ["micromamba install --yes --prefix .env --file more.yml"]


def test_a_path_with_spaces_keeps_its_environment_in_the_cache(root, tmp_path):
    checkout = Checkout(root, tmp_path, "my project")
    assert "without spaces" in checkout.run(code=1, XDG_CACHE_HOME=str(tmp_path / "my cache")).stderr
    assert checkout.run("hello").stdout.endswith("|hello|")
    assert (checkout.folder / ".env").resolve().parent == tmp_path / ".cache/ommat/environments"


def test_the_callers_toolchain_stays_out(checkout):
    active = checkout.scratch / "active"
    (active / "conda-meta").mkdir(parents=True)
    (active / "bin").mkdir()
    (checkout.bin / "micromamba").rename(active / "bin/conda")
    theirs = dict.fromkeys(["CONDA_PREFIX", "CXXFLAGS", "LD_LIBRARY_PATH", "CXX", "CMAKE_PREFIX_PATH"], str(active))
    variables = checkout.run("exec", "env", PATH=f"{active}/bin:{checkout.bin}", **theirs).stdout
    assert str(active) not in variables
    assert f"PATH={checkout.folder}/.env/bin:{checkout.bin}" in variables.splitlines()


def test_a_failed_build_shows_its_log_and_runs_nothing(checkout):
    checkout.run()
    result = checkout.run(code=1, BUILD_FAILS="1")
    assert result.stdout == "" and "error: no good" in result.stderr and "build.log" in result.stderr


def test_runs_wait_for_each_other_only_while_building(checkout):
    (checkout.folder / ".tools").mkdir()
    with open(checkout.folder / ".tools/lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        runs = [checkout.start() for _ in range(2)]
        assert all("waiting" in run.stderr.readline() for run in runs)
        assert checkout.calls() == []
    assert [run.communicate()[0] for run in runs] == [f"{checkout.scratch}|"] * 2
    assert len(checkout.calls("micromamba")) == 1
    assert checkout.run("--lock", lock.name).stdout == f"{lock.name}\n"


def test_test_runs_both_suites_in_the_presets_folder(checkout):
    out = checkout.run("test", "--preset", "asan").stdout
    assert "100% tests passed" in out and "One.Works" not in out
    assert re.search(rf"-m pytest --numprocesses [2-8] --dist loadfile build={checkout.folder}/build-asan ", out)
    *_, build, ctest = checkout.calls()
    assert build.endswith("--target ommat tests") and ctest.startswith("ctest --test-dir build-asan ")
    assert "-m pytest" in checkout.run("test", code=1, CTEST_FAILS="1").stdout
    checkout.run("test", code=1, PYTHON_FAILS="1")


def test_only_ci_has_ctests_skips_judged(checkout):
    out = checkout.run("test", code=1, CI="true", SCRIPT_FAILS="tests/support/skips.py").stdout
    assert f"skips.py {checkout.folder}/build/ctest.xml " in out and "-m pytest" in out
    assert "--output-junit build/ctest.xml " in checkout.calls("ctest")[0]
    checkout.run("test", CI="true")
    checkout.run("test", SCRIPT_FAILS="tests/support/skips.py")


def test_the_extras_tests_run_in_an_environment_of_their_own(checkout):
    cache = checkout.scratch / ".cache/ommat"
    assert f"{checkout.folder}/.env/bin/python -m pytest --numprocesses " in checkout.run("test").stdout
    assert not cache.exists()
    checkout.calls()
    out = checkout.run("test", "--extras").stdout
    assert out.startswith(f"{cache}/extras/env/bin/python -m pytest --extras build={checkout.folder}/build ")
    assert checkout.calls()[1:] == [
        f"micromamba create --yes --prefix {cache}/extras/env --file environment.yml",
        f"micromamba install --yes --prefix {cache}/extras/env --file tests/environment.yml",
        f"micromamba install --yes --prefix {cache}/extras/env --file tests/extras.yml",
    ]
    assert "/build-tsan " in checkout.run("test", "--preset=tsan", "--extras", code=1, PYTHON_FAILS="1").stdout


def test_the_extras_keep_to_the_projects_versions(checkout):
    (checkout.folder / "environment.yml").write_text("dependencies:\n  - libarrow=24  # why\n  - ninja\n")
    checkout.run("setup", "--extras")
    assert (checkout.scratch / ".cache/ommat/extras/env/conda-meta/pinned").read_text() == "libarrow=24\n"


def test_the_linters_are_found_but_do_not_hide_the_projects_python(checkout):
    linters = checkout.scratch / ".cache/ommat/linters/env"
    checkout.run("setup", "--linters")
    assert checkout.calls()[1:] == [f"micromamba create --yes --prefix {linters} --file .ci/environment.yml"]
    for folder in (linters / "bin", checkout.bin):
        write_program(folder / "ruff", PYTHON)
    assert checkout.run("exec", "--linters", "ruff", "check").stdout.startswith(f"{linters}/bin/ruff check ")
    assert checkout.run("exec", "--linters", "python", "-V").stdout.startswith(f"{checkout.folder}/.env/bin/python ")


def test_benchmarks_and_references_use_the_peers_python(checkout):
    peers = checkout.scratch / ".cache/ommat/peers"
    out = checkout.run("benchmarks", "engine", "--quick").stdout
    assert out.startswith(f"{peers}/env/bin/python {checkout.folder}/benchmarks/engine.py --quick ")
    assert f"peers={peers} cxx=x86_64-conda-linux-gnu-g++" in out
    assert any(call.endswith("--target ommat python_package benchmarks") for call in checkout.calls())
    assert checkout.run("references").stdout.startswith(f"{peers}/env/bin/python {checkout.folder}/scripts/make_ref")
    assert checkout.run("python", "-V").stdout.startswith(f"{checkout.folder}/.env/bin/python -V")
    assert [call.split("--target ")[-1] for call in checkout.calls()] == ["python_package"]


def test_lerobots_items_are_recorded_with_lerobots_python(checkout):
    lerobot = checkout.scratch / ".cache/ommat/lerobot/env"
    script = checkout.folder / "scripts/make_lerobot_references.py"
    own = checkout.scratch / "stand-ins/python"
    assert checkout.run("references", "lerobot", OMMAT_LEROBOT_PYTHON=str(own)).stdout.startswith(f"{own} {script} ")
    assert not lerobot.exists()
    assert checkout.run("references", "lerobot").stdout.startswith(f"{lerobot}/bin/python {script} ")
    assert checkout.calls()[1:] == [f"micromamba create --yes --prefix {lerobot} --file benchmarks/lerobot.yml"]


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        (["benchmarks", "nope"], "one of these: engine"),
        (["benchmarks"], "one of these: engine"),
        (["test", "--preset", "nope"], "asan|tsan"),
        (["setup", "--with", "nope.yml"], "no such file"),
        (["test", "--extras", "--preset"], "asan|tsan"),
        (["test", "--extra"], "--extras"),
        (["wheel", "--help"], "usage"),
        (["exec"], "usage"),
        (["exec", "--linters"], "usage"),
    ],
)
def test_a_wrong_call_is_refused_before_any_work(checkout, words, hint):
    assert hint in checkout.run(*words, code=2).stderr
    assert checkout.calls() == []


@pytest.fixture(params=["curl", "wget"])
def release(checkout, request):
    """Moves micromamba from the PATH to a loopback server, and gives the folder served."""
    if not shutil.which(request.param):
        pytest.skip(f"no {request.param}")
    (checkout.bin / request.param).symlink_to(shutil.which(request.param))
    folder = checkout.scratch / "release"
    folder.mkdir()
    (checkout.bin / "micromamba").rename(folder / "micromamba-linux-64")
    (folder / "micromamba-linux-64.sha256").write_text(hashlib.sha256(MANAGER.encode()).hexdigest())
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        checkout.variables["OMMAT_MICROMAMBA_URL"] = f"http://127.0.0.1:{server.server_port}/micromamba-linux-64"
        yield folder
        server.shutdown()


def test_micromamba_is_fetched_once(checkout, release):
    assert checkout.run("hello").stdout == f"{checkout.scratch}|hello|"
    shutil.rmtree(release)
    checkout.run("setup", "--with", "project/more.yml")
    assert len(checkout.calls("micromamba")) == 2


def test_a_damaged_or_missing_micromamba_is_never_run(checkout, release):
    (release / "micromamba-linux-64").write_text(MANAGER + "# damaged\n")
    assert "checksum" in checkout.run(code=1).stderr
    (release / "micromamba-linux-64").unlink()
    assert "OMMAT_MICROMAMBA_URL" in checkout.run(code=1).stderr
    assert checkout.calls() == [] and os.listdir(checkout.folder / ".tools") == ["lock"]
