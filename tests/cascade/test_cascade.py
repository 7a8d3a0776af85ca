import contextlib
import json
import re
import sqlite3
import threading

import pyarrow.parquet as pq
import pytest
from colours import CHOICES, COLOURS, colour_of, judge, number_in, write_colours
from labelling import Job
from servers import PATIENCE


def numbers_by(job, who):
    return {int(row["id"][-8:-4]) for row in job.table().to_pylist() if row["answered_by"] == who}


def agreement_in(text):
    found = re.search(r"everything: ([\d.]+)% \(95% interval: ([\d.]+)% to ([\d.]+)%; (\d+) audited", text)
    return [float(number) for number in found.groups()]


def test_a_few_questions_label_everything(job, colours):
    done = job.run(colours, "--ask", "25%")
    asked = job.questions()
    assert len(asked) == len(set(asked)) == 30 and numbers_by(job, "model") == set(asked)
    assert job.right() == 120 and len(numbers_by(job, "embedding")) == 90
    for row in job.table().to_pylist():
        assert sum(row["probabilities"].values()) == pytest.approx(1)
        assert row["probability"] == row["probabilities"][row["answer"]] > 0.6
        assert row["choices_mass"] == (0.75 if row["answered_by"] == "model" else None)

    assert "30 questions for 120 items, which saved 90 calls (75.0%)" in done.stderr
    # Wilson's lower bound for n of n is n / (n + 1.96²). The 90 others are a finite draw, so the 10 count as 9.
    assert agreement_in(done.stderr) == pytest.approx([100, (30 + 90 * 9 / 12.8416) / 1.2, 100, 10], abs=0.06)
    report = (job.out / "report.html").read_text()
    assert "Calls saved" in report and "from a random audit of 10 items" in report


def test_a_judge_without_probabilities_counts_as_certain(job, colours):
    job.mock.model["owned_by"] = "vllm"
    job.mock.script = judge(certainty=None)
    job.run(colours)
    assert job.right() == 120 and numbers_by(job, "model") == set(job.questions())
    assert {row["probability"] for row in job.table().to_pylist() if row["answered_by"] == "model"} == {1}


def test_agreement_stops_once_it_is_shown_and_asks_everything_of_a_judge_that_cannot_be_learned(job, colours, tmp_path):
    done = job.run(colours, "--agreement", 0.9)
    assert len(job.questions()) < 60 and agreement_in(done.stderr)[1] >= 90

    def at_random(number):
        return COLOURS[number * 2654435761 % 1009 % 7 % 3]

    job.out, job.mock.script = tmp_path / "random", judge(at_random)
    done = job.run(colours, "--agreement", 0.95, "--ask", 40)
    assert len(job.questions()) == 40 and "an agreement of 95.0% was not shown" in done.stderr
    done = job.run(colours, "--agreement", 0.95)
    assert "not shown" not in done.stderr
    assert sum(answer == at_random(int(name[-8:-4])) for name, answer in job.answers().items()) >= 0.95 * 120


@pytest.mark.parametrize("fatal", [3, 14, 27])
def test_a_killed_job_resumes_to_the_same_table(job, colours, tmp_path, fatal):
    usual = job.mock.script = judge(lambda number: colour_of(number + (number % 7 == 0)), certainty=0.7)
    job.run(colours, "--ask", 30)
    unbroken, asked = (job.out / "labels.parquet").read_bytes(), job.questions()

    reached = threading.Event()

    def stall(call):
        if len(job.mock.calls) <= fatal:
            return usual(call)
        reached.set()
        call.stream(end="open")

    job.out, job.mock.script = tmp_path / "killed", stall
    with job.running(colours, "--ask", 30, "--in-flight", 1):
        assert reached.wait(PATIENCE)
    answered = job.questions()[:fatal]
    job.mock.script = usual
    job.run(colours, "--ask", 30)
    assert (job.out / "labels.parquet").read_bytes() == unbroken
    assert sorted(answered + job.questions()) == sorted(asked)


def test_questions_of_version_1_are_carried_on(job, colours):
    kept = """{"version":1,"collection":1420332892641150853,"taught":[5836954338294832041,6614579874919222211],
               "audited":[663339831159137265],"trials":[]}"""  # from a job with another seed
    job.run(colours, "--limit", 40, "--ask", 1)
    with contextlib.closing(sqlite3.connect(job.out / "cascade" / "journal.sqlite")) as journal, journal:
        journal.execute("UPDATE notes SET value = ? WHERE name = 'cascade.questions'", [kept])
    done = job.run(colours, "--limit", 40, "--ask", 3)
    assert numbers_by(job, "model") == {20, 77, 92} and "1 audited at random" in done.stderr


def test_nothing_is_embedded_or_asked_twice(job, ommat, tmp_path):
    folder = write_colours(tmp_path / "photos", range(60))
    ommat("embed", folder, "--embedder", job.embedder, "--out", job.out)

    def stored():
        with contextlib.closing(sqlite3.connect(job.out / "embeddings" / "journal.sqlite")) as journal:
            return set(journal.execute("SELECT rowid, item FROM results"))  # a new result has a new rowid

    embedded = stored()
    job.run(folder, "--ask", 15)
    first = job.questions()
    job.run(folder, "--ask", 15)
    assert job.questions() == []
    job.run(folder, "--ask", 24)
    second = job.questions()
    assert len(set(first + second)) == len(first + second) == 24 and stored() == embedded

    write_colours(folder, range(60, 66))
    done = job.run(folder, "--ask", 24)
    assert job.right() == 66 and job.questions() == [] and len(stored() - embedded) == 6
    assert "no question was left for an audit" in done.stderr and "agreement with" not in done.stderr


def test_a_stuck_judge_is_named_and_true_labels_overrule_it(job, colours, examples):
    job.mock.script = judge(lambda _: "blue")
    done = job.run(colours, "--ask", 36, "--examples", examples)
    assert len(job.questions()) == 36
    assert re.search(r"may be stuck on one answer: it said .blue. to 24 of 24 items", done.stderr)
    assert "on 12 examples the model was right 4 times and the embedder 12" in done.stderr
    assert job.right() == 120 and all(colour_of(number) == "blue" for number in numbers_by(job, "model"))
    assert "may be stuck" in (job.out / "report.html").read_text()


def test_a_judge_far_from_the_embedder_is_named_and_followed(job, colours, examples):
    job.mock.script = judge(lambda number: colour_of(number + 1))
    done = job.run(colours, "--agreement", 0.6, "--ask", 30, "--examples", examples)
    assert re.search(r"the model and the embedder disagree on (\d+) of \1 items", done.stderr)
    assert numbers_by(job, "model") == set(job.questions())


def test_failures_of_the_embedder_and_of_the_judge(job, tmp_path):
    folder = write_colours(tmp_path / "photos", range(30))
    (folder / "red" / "broken.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    usual = job.mock.script
    job.mock.script = lambda call: call.refuse(400) if number_in(call) == 4 else usual(call)
    done = job.run(folder, "--ask", "100%", code=1)
    assert "the model failed on 1 item, which the embedder answered" in done.stderr
    assert [row["id"] for row in job.table().to_pylist() if row["error"]] == ["red/broken.png"]
    assert job.right() == 30 and numbers_by(job, "embedding") == {4}

    job.mock.script, job.mock.calls = usual, []
    job.run(folder, "--ask", "100%", "--retry-failed", code=1)
    assert job.questions() == [4] and numbers_by(job, "embedding") == set()


def test_a_judge_that_refuses_everything_leaves_no_labels(job, colours):
    job.mock.script = lambda call: call.refuse(400)
    job.run(colours, code=1)
    assert job.table().num_rows == 0


def test_a_folder_does_not_mix_plain_and_learned_answers(job, build, colours, tmp_path):
    plain = Job(build / "ommat", job.out)
    with plain.mock:
        plain.mock.script = judge()
        job.run(colours, "--limit", 6)
        assert "other settings" in plain.run(colours, "--choices", CHOICES, "--limit", 9, code=2).stderr
        plain.out = job.out = tmp_path / "plain"
        plain.run(colours, "--choices", CHOICES, "--limit", 6)
        assert "other settings" in job.run(colours, "--limit", 9, code=2).stderr
        plain.run(colours, "--choices", CHOICES, "--limit", 9)
    assert plain.column("answered_by") == ["model"] * 9


def test_eval_asks_what_label_asks(job, ommat, colours, tmp_path):
    job.run(colours)
    asked = job.questions()
    flags = ["--cascade", "--embedder", job.embedder, "--upstream", job.mock.url, "--choices", CHOICES]
    done = ommat("eval", colours, *flags, "--out", tmp_path / "eval", "--min-pass-rate", 1)
    assert sorted(job.questions()) == sorted(asked) and "saved 90 calls" in done.stderr
    rows = [json.loads(line) for line in (tmp_path / "eval" / "results.jsonl").read_text().splitlines()]
    assert {int(row["id"][-8:-4]) for row in rows if row["answered_by"] == "model"} == set(asked)
    assert "Calls saved" in (tmp_path / "eval" / "report.html").read_text()


def test_a_local_model_can_be_the_judge(ommat, tiny_model, embedder, colours, tmp_path):
    flags = ["--choices", CHOICES, "--model", tiny_model("vision"), "--every", 5]
    ommat("label", colours, *flags, "--cascade", "--embedder", embedder, "--agreement", 0.99, "--out", tmp_path / "a")
    prompt = "Which of these is shown: red, green, blue? Answer briefly."
    ommat("label", colours, *flags, "--prompt", prompt, "--out", tmp_path / "b")
    cascade, plain = (pq.read_table(tmp_path / name / "labels.parquet") for name in "ab")
    assert cascade["answer"] == plain["answer"] and cascade["choices_mass"] == plain["choices_mass"]


def test_a_long_plain_job_says_what_it_could_save(ommat, tiny_model, root, tmp_path):
    table = tmp_path / "photos.csv"
    table.write_text("image\n" + f"{root / 'docs' / 'example.png'}\n" * 400)
    flags = ["--prompt", "Which?", "--choices", CHOICES, "--model", tiny_model("vision"), "--dry-run"]
    said = ommat("label", table, *flags, "--detail", "high").stderr
    assert "--cascade would ask the model about 60 of these 400 items, and save 85.0% of its calls" in said
    low, high = re.search(r"--detail low would take about (\d+) tokens an item in place of (\d+)", said).groups()
    lowered = ommat("label", table, *flags, "--detail", "low")
    assert f"about {400 * int(low)}\n" in lowered.stdout and int(high) > int(low) and "--detail" not in lowered.stderr
    assert "would" not in ommat("label", table, *flags, "--limit", 10).stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        *((["--ask", bad], "--ask is") for bad in ("0", "101%", "1.5", "nan", "-3", "%", "")),
        (["--agreement", "95"], "--agreement is '95'"),
        (["--prompt", "a", "--prompt", "b"], "embeddings answer one"),
        (["--shard", "0/2"], "embed"),
        (["--ray", "auto"], "embed"),
    ],
)
def test_bad_options_are_refused(job, colours, flags, message):
    assert message in job.run(colours, *flags, code=2).stderr
    assert not job.out.exists()


def test_a_prompt_with_placeholders_is_refused(job, colours, tmp_path):
    table = tmp_path / "stock.csv"
    table.write_text(f"image,colour\n{colours / 'red' / '0000.png'},red\n")
    assert "differs from item to item" in job.run(table, "--prompt", "Is it {colour}?", code=2).stderr
