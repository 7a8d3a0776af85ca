"""Checks from a table, and what becomes of them."""

import json
import os
import unicodedata

import pytest
from labelling import number_of, question_of, read_numbers, say
from reviewing import name, take_blue_for_red, truth, write_tinted


def test_corrections_are_a_persons_in_every_output(job, ommat, tmp_path):
    job.label(4, "--export", "jsonl")
    done = job.correct({name(0): "red", name(1): "blue"})
    assert done.stdout == "2 of 4 items checked, 1 corrected\n"
    assert job.column("answer") == ["red", "blue", "green", "red"]
    assert job.column("answered_by") == ["person", "person", "model", "model"]
    assert job.column("probabilities")[1] == {"red": 0, "blue": 1, "green": 0}
    assert job.column("choices_mass") == [None, None, 1, 1]
    assert json.loads((job.out / "labels.jsonl").read_text().splitlines()[1])["answer"] == "blue"
    ommat("export", job.out, "--to", tmp_path / "set", "--format", "folders")
    assert os.listdir(tmp_path / "set" / "blue") == [name(1)]


def test_a_check_outlives_reruns_but_not_another_picture(job):
    job.label(3)
    checks = {name(0): "green", name(1): "blue", name(2): "blue"}
    job.correct(checks)
    job.label(5)  # writes the same pictures again, so all are asked about anew
    assert job.asked()[1] == 2 and job.checks() == checks

    write_tinted(job.photos / name(1), 4)
    (job.photos / name(2)).rename(job.out / "away.png")
    assert "1 check is left out" in job.label().stderr
    assert job.checks() == {name(0): "green"} and name(1) in job.next(9)

    write_tinted(job.photos / name(1), 1)
    (job.out / "away.png").rename(job.photos / name(2))
    job.label()
    assert job.checks() == checks


def test_a_check_does_not_pass_to_another_question(job):
    write_tinted(job.photos / "a.png", 0)
    table = job.photos / "rows.csv"
    for colour, checks in [("red", None), ("blue", {})]:
        table.write_text(f"image,colour\na.png,{colour}\n")
        job.run(table, "--prompt", "Is it {colour}?")
        if checks is None:
            job.correct({"a.png": "yes"})
        assert job.checks() == ({"a.png": "yes"} if checks is None else checks)


def test_a_failed_item_takes_an_answer_which_a_retry_leaves_alone(job):
    job.mock.script = lambda call: call.refuse(400, "no") if number_of(call) == 1 else take_blue_for_red(call)
    job.label(3, code=1)
    assert name(1) not in job.next(9)
    job.correct({name(1): "blue"})
    assert job.column("error") == [None] * 3 and job.checks() == {name(1): "blue"}
    job.mock.script = take_blue_for_red
    job.label(0, "--retry-failed")
    assert job.checks() == {name(1): "blue"}


def test_undo_takes_back_one_table_at_a_time(job):
    job.label(3)
    job.correct({name(1): "green"})
    for _ in range(2):  # the same table again is no new action
        job.correct({name(0): "red", name(1): "blue"})
    for checks in [{name(1): "green"}, {}]:
        job.review("--undo")
        assert job.checks() == checks
    assert job.column("answer") == ["red", "red", "green"]
    assert "nothing to undo" in job.review("--undo", code=2).stderr


def test_a_table_with_a_wrong_row_changes_nothing(job):
    job.label(3)
    for rows, message in [
        ([("nope.png", "red")], "line 3: the job has no item 'nope.png'"),
        (
            [(name(1), "mauve")],
            "line 3: the answer 'mauve' is not among the job's choices; give one of red, blue, green",
        ),
        ([(name(0), "blue")], "line 3: '000.png' has the answer 'blue', and 'green' in an earlier row"),
        ([("", "red")], "line 3: has an answer and no id"),
    ]:
        assert message in job.correct([(name(0), "green"), *rows], code=2).stderr.replace('"', "'")
    assert "answer" in job.correct({name(0): "red"}, header=("id", "colour"), code=2).stderr
    assert "no row with an answer" in job.correct({name(0): ""}, code=2).stderr
    assert json.loads(job.review("--summary", "--json").stdout)["checked"] == 0


def test_ids_and_answers_may_be_spelled_as_other_systems_do(job):
    names = ["café.png", "sub/b.png", "=c.png", "d.png"]
    for number, path in enumerate(names):
        write_tinted(job.photos / path, number)
    job.label()
    rows = [
        (unicodedata.normalize("NFD", names[0]), " Blue"),
        ("sub\\b.png ", "RED"),
        ("'=c.png", "red"),
        ("d.png", ""),
    ]
    assert "skipped 1 row without an answer" in job.correct(rows, header=("ID", "Answer")).stderr
    assert job.checks() == {"café.png": "blue", "sub/b.png": "red", "=c.png": "red"}


def test_each_prompt_has_its_own_column(job):
    job.mock.script = lambda call: say(call, question_of(call)) if number_of(call) is not None else read_numbers(call)
    for number in range(2):
        write_tinted(job.photos / name(number), number)
    job.run(job.photos, "--prompt", "One?", "--prompt", "Two?")
    job.correct([(name(0), "", "a line\nand, another")], header=("id", "answer", "answer_2"))
    assert job.column("answer_2") == ["a line\nand, another", "Two?"]
    assert (job.column("answered_by"), job.column("answered_by_2")) == (["model"] * 2, ["person", "model"])
    assert len(job.next(2)) == 2 and job.next(2, "--prompt", 2) == [name(1)]
    assert "the job has 2 prompts" in job.review("--next", 1, "--prompt", 3, code=2).stderr


def test_an_answer_must_fit_the_schema(job, tmp_path):
    schema = {"type": "object", "properties": {"legs": {"type": "integer"}}, "required": ["legs"]}
    (tmp_path / "schema.json").write_text(json.dumps(schema))
    job.mock.script = lambda call: say(call, '{"legs": 3}')
    write_tinted(job.photos / name(0), 0)
    job.run(job.photos, "--schema", tmp_path / "schema.json")
    for wrong, message in [("four", "the answer"), ("{}", "lacks"), ('{"legs": "4"}', "wants the type")]:
        assert message in job.correct({name(0): wrong}, code=2).stderr
    job.correct({name(0): '{"legs": 4}'})
    assert job.column("legs") == [4]


def test_next_starts_with_the_least_certain_and_offers_nothing_twice(job):
    job.label(12)
    offered = job.next(4)
    assert offered[0] == name(0) and job.review("--next", 4).stdout.split() == offered
    job.correct(dict.fromkeys(offered, "red"))
    assert sorted(offered + job.next(99)) == [name(number) for number in range(12)]


def test_an_audit_estimates_the_whole_set_from_its_own_sample(job):
    job.label(30)
    sample = job.next(10, "--audit")
    picked = [name(number) for number in range(30) if name(number) not in job.next(15, "--audit")][:1]
    assert "is not next in the random sample" in job.correct(dict.fromkeys(picked, "red"), "--audit", code=2).stderr

    answers = {item: truth(int(item[:3])) for item in sample}
    audit = json.loads(job.correct(answers, "--audit", "--json").stdout)["audit"]
    right = sum(answer != "blue" for answer in answers.values())
    assert (audit["sampled"], audit["right"]) == (10, right)
    assert audit["accuracy"] == pytest.approx((10 + 20 * right / 10) / 30)
    assert audit["low"] < 1 - (10 - (10 - right)) / 30 <= audit["high"]  # the blue pictures that are left
    assert not set(sample) & set(job.next(10, "--audit"))


def test_what_is_no_job_is_refused(job):
    assert "holds no job" in job.review("--next", 1, code=2).stderr
    job.label(1)
    assert "not for the page" in job.review("--json", code=2).stderr
    assert "has no columns" in job.review("--summary", "--expected-column", "kind", code=2).stderr
