"""What the program says of itself."""

import subprocess

import pytest

COMMANDS = ["generate", "serve", "label", "eval", "check", "stream", "plan memory", "plan capacity", "doctor"]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(ommat, command):
    assert f"ommat {command}" in ommat(*command.split(), "--help").stdout.split("Example")[1]


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("s", "serve stream"),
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
