"""No message is lost to a chat template's habits."""

import subprocess

import chat_habits
import pytest


@pytest.fixture(scope="module")
def prompt(build, tmp_path_factory):
    def render(habit, *messages, template=None):
        command = [build / "prompt_tool", chat_habits.write_model(tmp_path_factory.mktemp("model"), habit, template)]
        command += ["auto", *(item for role, text in messages for item in (f"role={role}", f"text={text}"))]
        done = subprocess.run(command, capture_output=True, text=True)
        return done.stderr or chat_habits.decode(map(int, done.stdout.split()))

    return render


@pytest.mark.parametrize("habit", ["qwen3-vl", "qwen3.5"])
def test_system_messages_at_the_start_become_one_and_later_ones_the_users(prompt, habit):
    given = [("system", "A"), ("system", "B"), ("user", "C"), ("assistant", "D"), ("system", "E"), ("user", "F")]
    turns = [("system", "A\n\nB"), ("user", "C"), ("assistant", "D"), ("user", "E"), ("user", "F")]
    assert prompt(habit, *given).startswith("".join(f"<|begin|>{role}\n{text}<|end|>\n" for role, text in turns))


def test_what_a_template_shows_is_left_as_it_is(prompt):
    expected = "<|begin|>system\nA<|end|>\nuser\nB<|end|>\nsystem\nC<|end|>\nassistant\n"
    assert prompt("gemma-4", ("system", "A"), ("user", "B"), ("system", "C")) == expected


def test_a_result_without_a_call_becomes_the_users(prompt):
    expected = "<|begin|>user\nA<|end|>\nuser\n21 degrees<|end|>\nassistant\n"
    assert prompt("gemma-4", ("user", "A"), ("tool", "21 degrees")) == expected


def test_a_message_that_cannot_be_kept_is_an_error(prompt):
    only_the_last = "{{ messages[-1].content[0].text }}"
    error = prompt("qwen3-vl", ("user", "A"), ("assistant", "B"), ("user", "C"), template=only_the_last)
    assert "leaves out the text of a message with the role 'user'" in error
