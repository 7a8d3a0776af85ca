"""What the program says of itself."""

import shutil
import subprocess

import pytest

COMMANDS = [
    "generate",
    "serve",
    "label",
    "eval",
    "embed",
    "search",
    "duplicates",
    "review",
    "export",
    "check",
    "stream",
    "plan memory",
    "plan capacity",
    "doctor",
]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(ommat, command):
    assert f"ommat {command}" in ommat(*command.split(), "--help").stdout.split("Example")[1]


def test_an_example_stays_on_one_line(ommat):
    example = 'ommat label photos/ --prompt "Which garment is this?" --choices dress,pants,shirt --out labels/'
    assert f"  {example}\n" in ommat("--help").stdout


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("s", "serve search stream"),
        ("plan ''", "memory capacity"),
        ("label photos --retr", "--retry-failed"),
        ("generate --detail ''", "low auto high"),
        ("generate --image ''", ""),
    ],
)
def test_bash_completes(build, typed, offered):
    script = f"""source <("$0" completion bash)
        COMP_WORDS=(ommat {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _ommat "$0"; echo "${{COMPREPLY[*]}}" """
    done = subprocess.run(["bash", "-c", script, build / "ommat"], capture_output=True, text=True, check=True)
    assert (done.stdout.strip(), done.stderr) == (offered, "")


@pytest.mark.skipif(not shutil.which("fish"), reason="needs fish")
@pytest.mark.parametrize(
    ("typed", "offered"), [("la", "label"), ("label --detail ", "auto high low"), ("label ph", "photos/")]
)
def test_fish_completes(build, tmp_path, typed, offered):
    (tmp_path / "photos").mkdir()
    script = 'set -p PATH $argv[1]; ommat completion fish | source; complete -C "ommat $argv[2]"'
    done = subprocess.run(["fish", "-Nc", script, build, typed], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (offered.split(), "")


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("lable photos", "there is no command 'lable' (did you mean 'label'?); see 'ommat --help'"),
        ("gen", "there is no command 'gen' (did you mean 'generate'?); see 'ommat --help'"),
        ("frobnicate", "there is no command 'frobnicate'; see 'ommat --help'"),
        ("plan memroy", "there is no command 'memroy' (did you mean 'memory'?); see 'ommat plan --help'"),
        ("label a --promt=b", "there is no option '--promt' (did you mean '--prompt'?); see 'ommat label --help'"),
        ("generate photo.png Total?", "'photo.png' has no option before it; give each file after --image"),
        ("generate Total? photo.png", "'photo.png' has no option before it; give each file after --image"),
        ("generate What is this?", "'is this?' was not expected; put quotes round a question"),
        ("check", "is required; see 'ommat check --help'"),
    ],
)
def test_a_slip_is_named_with_what_was_meant(ommat, typed, said):
    error = ommat(*typed.split(), code=2).stderr
    assert said in error and "ommat: ommat" not in error
