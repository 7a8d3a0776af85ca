"""ommat eval, against an upstream whose answers the test writes, and against a tiny model."""

import base64
import csv
import json
import shutil
import signal
import subprocess
import threading
from math import sqrt
from pathlib import Path

import pytest
from playwright.sync_api import expect
from reports import chromium, figure, listed, opened, screenshot
from upstreams import MockUpstream, answer, frames, png

VERSION_1 = Path(__file__).parent / "eval-version-1"


def wilson(share, n, z=1.96):
    centre, reach = share + z * z / (2 * n), z * sqrt(share * (1 - share) / n + z * z / (4 * n * n))
    bounds = {"low": (centre - reach) / (1 + z * z / n), "high": (centre + reach) / (1 + z * z / n)}
    return pytest.approx({"value": share} | bounds)


def say(call, text, **extra):
    *events, usage, done = answer(text)
    call.stream(*frames([*events, usage | extra, done]))


def echo(call):
    """A prompt lists the answers that it gets in turn, with bars between. `!` is a refusal."""
    texts = call.prompt.split("|")
    text = texts[call.number % len(texts)]
    return call.refuse(400, "not today") if text == "!" else say(call, text)


@pytest.fixture
def mock():
    with MockUpstream(owned_by="ommat") as upstream:
        upstream.script = echo
        yield upstream


@pytest.fixture
def table(tmp_path):
    def write(*rows, header=("id", "prompt", "expected", "scorer"), **dialect):
        with open(tmp_path / "cases.csv", "w", newline="") as file:
            csv.writer(file, **dialect).writerows([header[: len(rows[0])], *rows])
        return tmp_path / "cases.csv"

    return write


@pytest.fixture
def evaluate(ommat, mock, tmp_path):
    """The finished process, with what it wrote as `summary` and `results`."""

    def run(cases, *flags, out="out", code=0):
        done = ommat("eval", cases, "--out", tmp_path / out, "--upstream", mock.url, *flags, code=code)
        if code != 2:
            done.summary = json.loads((tmp_path / out / "summary.json").read_text())
            done.results = [json.loads(line) for line in (tmp_path / out / "results.jsonl").read_bytes().splitlines()]
        return done

    return run


@pytest.fixture
def pets(tmp_path, mock):
    """Class folders, and a model that takes cat/2.png for a dog and dog/2.png for a cat or a wolf."""
    views = {}
    for seed, name in enumerate(["cat/0", "cat/1", "cat/2", "dog/0", "dog/1", "dog/2", "dog/3"]):
        path = tmp_path / "pets" / f"{name}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(png(seed))
        cat = {"cat/2": 0.4, "dog/2": 0.9}.get(name, 0.8 if "cat" in name else 0.3)
        views[base64.b64encode(png(seed)).decode()] = (cat, "A wolf." if name == "dog/2" else None)
    (tmp_path / "pets" / ".DS_Store").write_bytes(b"\0")

    def look(call):
        cat, text = next(view for picture, view in views.items() if picture in call.prompt)
        pet = "cat" if cat > 0.5 else "dog"
        if "answer_choices" not in call.body:
            return say(call, text or f"Two {pet.title()}s.")
        say(call, pet, ommat_choices={"probabilities": {"cat": cat, "dog": 1 - cat}, "choices_mass": 0.9})

    mock.script = look
    return tmp_path / "pets"


def test_both_rates_flaky_cases_and_errors_apart(evaluate, table, mock):
    cases = table(("good", "yes", "yes"), ("flaky", "yes|no|no|yes", "yes"), ("bad", "no|!|!|!", "yes"))
    done = evaluate(cases, "--runs", 4, "--temperature", 1, code=1)
    summary = done.summary
    assert [summary[key] for key in ("cases", "runs", "passed", "wrong", "errors")] == [3, 12, 6, 3, 3]
    assert summary["pass_rate_over_runs"] == wilson(6 / 9, 9)
    assert summary["pass_rate_over_cases"] == wilson((1 + 0.5 + 0) / 3, 3)
    assert summary["flaky"] == ["flaky"]
    cost = summary["cost_per_case"]
    assert (cost["prompt_tokens"], cost["completion_tokens"]) == (4 * 11, 4 * 7) and cost["seconds"] > 0
    assert "12: 6 passed, 3 wrong, 3 errors" in done.stdout and "1: 'flaky'" in done.stdout
    assert "not today" in done.stderr

    mock.script = lambda call: say(call, "yes")
    summary = evaluate(cases, "--runs", 4, "--temperature", 1, "--retry-failed").summary
    asked = [call for call in mock.calls if call.prompt != "Hello"]  # which checks that refusals are the cases' own
    assert (len(asked), summary["errors"], summary["flaky"]) == (15, 0, ["flaky", "bad"])


def test_a_runs_seed_rests_on_the_seed_the_case_and_the_run(evaluate, table, mock):
    def seeds(out, seed, runs, *names):
        mock.calls.clear()
        evaluate(table(*((name, name, name) for name in names)), "--runs", runs, "--seed", seed, out=out)
        return {(call.prompt, call.body["seed"]) for call in mock.calls}

    first, more = seeds("a", 1, 2, "x", "y"), seeds("a", 1, 3, "x", "y")
    assert len({seed for _, seed in first | more}) == 6 and len(more) == 2
    assert seeds("b", 1, 3, "y", "x") == first | more
    assert not seeds("c", 2, 2, "x", "y") & first


def test_each_case_gets_the_scorer_that_suits_it(evaluate, table):
    cases = table(
        ("a", "There are twelve.", "12", ""),
        ("b", "I don't know", "no", ""),
        ("c", 'So: {"n": 2, "m": 3}', '{"n": 2}', ""),
        ("d", "About 1,010 g", "1000", "Number: 1%"),
        ("e", "AB-123", r"^[A-Z]+-\d+$", "regex"),
        ("f", "Red, I think", "red", "exact"),
        ("g", "a" * 64 + "b", "^(a+)+$", "regex"),
        header=("ID", "Question", "Expected Answer", "Scorer"),
        delimiter=";",
    )
    assert [(run["scorer"], run["outcome"]) for run in evaluate(cases, code=1).results] == [
        ("number", "passed"),
        ("words", "wrong"),
        ("json", "passed"),
        ("number:1%", "passed"),
        ("regex", "passed"),
        ("exact", "wrong"),
        ("regex", "error"),
    ]


def test_expected_numbers_as_spreadsheets_write_them(evaluate, table):
    cells = {"1200,25": "1200.25", "1.234,5": "1234.5", "1\u00a0200,25": "1200.25", "1,234.5": "1234.5", "１２": "12"}
    done = evaluate(table(*((cell, said, cell) for cell, said in cells.items())))
    assert [(run["scorer"], run["outcome"]) for run in done.results] == [("number", "passed")] * len(cells)


def test_a_schemas_field_is_found_by_the_columns_name(evaluate, table, tmp_path):
    schema = tmp_path / "schema.json"
    schema.write_text(json.dumps({"type": "object", "properties": {"shop": {}, "total": {}}}))
    cases = table(('{"shop": "A", "total": 5}', "5.00", "B"), header=("text", "total", "label"))
    flags = ["--schema", schema, "--prompt", "{text}"]
    assert "--scorer json:FIELD" in evaluate(cases, *flags, code=2).stderr
    [run] = evaluate(cases, *flags, "--expected-column", "Total").results
    assert (run["scorer"], run["read_as"], run["outcome"]) == ("json:total", "5", "passed")


def test_other_scorers_and_expected_values_need_no_new_answers(evaluate, table, mock):
    assert evaluate(table(("a", "A cat.", "cat"), ("b", "A dog.", "cat"))).summary["passed"] == 1
    cases = table(("new", "A hen.", "hen"), ("a", "A cat.", "cat"), ("b", "A dog.", "dog"))
    assert evaluate(cases).summary["passed"] == 3
    assert evaluate(cases, "--scorer", "exact").summary["passed"] == 0
    assert len(mock.calls) == 3
    assert evaluate(table(("a", "A cow.", "cat"), ("b", "A dog.", "dog"))).summary["passed"] == 1
    assert [call.prompt for call in mock.calls[3:]] == ["A cow."]
    assert "--system" in evaluate(cases, "--system", "Be brief.", code=2).stderr


@pytest.mark.parametrize(
    ("header", "last", "words"),
    [
        (("prompt", "expected", "scorer"), ("p", "(", "regex"), "case 2: '(' is no regular expression"),
        (("prompt", "expected", "scorer"), ("p", "", ""), "case 2: the expected value is empty"),
        (("prompt", "expected", "scorer"), ("p", "1.250", ""), "'1,5' has a decimal comma"),
        (("prompt", "expected", "scorer"), ("", "x", ""), "case 2: there is no prompt"),
        (("prompt", "label", "answer"), ("p", "x", "y"), "more than one of the columns"),
        (("prompt", "colour", "size"), ("p", "x", "y"), "--expected-column"),
    ],
)
def test_a_bad_case_is_refused_before_anything_is_asked(evaluate, table, mock, tmp_path, header, last, words):
    assert words in evaluate(table(("p", "1,5", ""), last, header=header), code=2).stderr
    assert mock.calls == [] and not (tmp_path / "out").exists()


def test_the_results_do_not_replace_the_cases(evaluate, table, tmp_path):
    evaluate(table(("a", "x", "x")), out="first")
    (tmp_path / "out").mkdir()
    cases = shutil.copy(tmp_path / "first" / "results.jsonl", tmp_path / "out")
    assert "give another" in evaluate(cases, code=2).stderr


def test_min_pass_rate_sets_the_exit_code(evaluate, table):
    cases = table(*((n, "yes" if n < 8 else "no", "yes") for n in range(10)))
    assert "80.0% (95% interval: 49.0% to 94.3%)" in evaluate(cases, "--min-pass-rate", 0.8).stdout
    assert "below --min-pass-rate 0.81" in evaluate(cases, "--min-pass-rate", 0.81, code=1).stderr


def test_two_results_are_compared_case_by_case(evaluate, table, tmp_path):
    evaluate(table(*((n, "yes" if n < 3 else "no", "yes") for n in range(14))), out="before")
    cases = table(*((n, "yes" if n > 1 else "no", "yes") for n in [*range(1, 13), 99]))
    done = evaluate(cases, "--compare", tmp_path / "before")
    comparison = done.summary["comparison"]
    assert (comparison["fixed"], comparison["broken"]) == ([str(n) for n in range(3, 13)], ["1"])
    assert (comparison["unchanged"], comparison["unmatched"]) == (1, 3)
    assert (comparison["before"], comparison["after"]) == (wilson(2 / 12, 12), wilson(11 / 12, 12))
    assert comparison["p_value"] == pytest.approx(2 * (1 + 11) / 2**11) and not comparison["could_be_chance"]
    assert "better (p = 0.012)" in done.stdout


def test_a_result_of_version_1_is_read_and_a_newer_one_refused(evaluate, table, tmp_path):
    cases = table(("a", "no", "yes"), ("b", "yes", "yes"), ("c", "yes", "yes"))
    comparison = evaluate(cases, "--compare", VERSION_1).summary["comparison"]
    assert [comparison[key] for key in ("broken", "fixed", "unmatched", "could_be_chance")] == [["a"], ["b"], 1, True]

    newer = shutil.copytree(VERSION_1, tmp_path / "newer")
    (newer / "summary.json").write_text('{"format": "ommat-eval", "version": 2}')
    assert "version 2" in evaluate(cases, "--compare", newer, code=2).stderr
    assert "has no summary.json" in evaluate(cases, "--compare", tmp_path / "none", code=2).stderr


def test_class_folders_are_the_choices_unless_free_text_is_asked_for(evaluate, pets, mock):
    summary = evaluate(pets).summary
    assert all(call.body["answer_choices"] == ["cat", "dog"] for call in mock.calls)
    assert summary["confusion"] == {"labels": ["cat", "dog"], "counts": [[2, 1], [1, 3]], "no_choice": [0, 0]}
    assert summary["classes"][1] == {"name": "dog", "cases": 4, "pass_rate": wilson(3 / 4, 4)}

    summary = evaluate(pets, "--free-text", out="free").summary
    assert summary["confusion"] == {"labels": ["cat", "dog"], "counts": [[2, 1], [0, 3]], "no_choice": [0, 1]}
    some = evaluate(pets, "--limit", 3, out="some").results
    assert [run["id"] for run in some] == ["cat/0.png", "cat/1.png", "dog/0.png"]
    assert "'dog' is not among the choices" in evaluate(pets, "--choices", "cat,hen", out="hen", code=2).stderr
    assert "has no class folders" in evaluate(pets / "cat", out="flat", code=2).stderr


def test_a_table_may_ask_twice_about_one_picture(evaluate, pets, table):
    rows = [("pets/cat/0.png", "Which?", "Cat"), ("pets/cat/0.png", "Not?", "dog"), ("gone.png", "Which?", "cat")]
    done = evaluate(table(*rows, header=("image", "prompt", "label")), "--choices", "cat,dog", code=1)
    outcomes = {"pets/cat/0.png": "passed", "pets/cat/0.png#2": "wrong", "gone.png": "error"}
    assert {run["id"]: run["outcome"] for run in done.results} == outcomes


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_evaluation_carries_on(build, evaluate, table, mock, tmp_path, ending):
    cases = table(*((n, n, n) for n in range(6)))
    reached = threading.Event()

    def stall(call):
        if call.prompt != "4":
            return echo(call)
        reached.set()
        call.stream(end="open")

    mock.script = stall
    command = [build / "ommat", "eval", cases, "--out", tmp_path / "out", "--upstream", mock.url, "--in-flight", "1"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        is_reached = reached.wait(60)
        process.send_signal(ending)
    assert is_reached
    if ending == signal.SIGINT:
        partial = json.loads((tmp_path / "out" / "summary.json").read_text())
        assert (process.returncode, partial["passed"], partial["unfinished"]) == (130, 4, 2)
    mock.script = echo
    assert evaluate(cases).summary["passed"] == 6
    assert mock.counts == {"0": 1, "1": 1, "2": 1, "3": 1, "4": 2, "5": 1}


def test_the_local_engine_refuses_runs_that_would_be_copies(ommat, tiny_model, pets, tmp_path):
    def run(out, *flags, code=0):
        model = ["--model", tiny_model("vision"), "--threads", 1, "--max-tokens", 8, "--limit", 2]
        return ommat("eval", pets, "--out", tmp_path / out, "--runs", 3, *model, *flags, code=code)

    assert "choices are scored" in run("a", "--temperature", 1, code=2).stderr
    assert "greedy" in run("a", "--free-text", code=2).stderr
    assert "greedy" in run("a", "--free-text", "--temperature", 1, "--top-k", 1, code=2).stderr
    for out in "ab":
        run(out, "--free-text", "--temperature", 5, "--seed", 3)
    first, second = ((tmp_path / out / "results.jsonl").read_bytes() for out in "ab")
    assert first == second and len({json.loads(line)["answer"] for line in first.splitlines()}) == 6


def test_the_report_leads_from_the_matrix_to_the_cases(evaluate, pets, table, mock, tmp_path):
    (pets / "dog" / "4.png").write_bytes(png(0)[:20])
    evaluate(pets, code=1)
    mock.script = echo
    markup = "<img src=x onerror=alert(1)></script>"
    cases = table(("steady", "yes", "yes"), (markup, f"{markup}|yes|{markup}", "yes"))
    evaluate(cases, "--runs", 3, "--compare", VERSION_1, out="runs")

    with chromium() as browser:
        with opened(browser, tmp_path / "out" / "report.html") as page:
            screenshot(page, "eval")
            assert [figure(page, name) for name in ("Pass rate", "Wrong answers", "Errors")] == ["71.4%", "2", "1"]
            assert listed(page)[:4] == ["dog/4.png", "dog/2.png", "cat/2.png", "dog/0.png"]  # the surer mistake first
            assert page.locator("#rows img").count() == 7
            page.get_by_role("button", name="Expected dog, answered cat: 1").click()
            assert listed(page) == ["dog/2.png"]
        with opened(browser, tmp_path / "runs" / "report.html", width=360, scheme="dark") as page:
            screenshot(page, "eval-runs")
            page.get_by_role("button", name="flaky 1").click()
            assert listed(page) == [markup]
            assert page.locator("#rows .wrong").text_content() == f"✗ {markup} · 2 runs"
            assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize(
    ("column", "wanted"),
    [
        ("Expected (answer):", None),
        ("\uff25xpected", None),
        ("\u0395\u0399\u0394\u039f\u03a3", "\u03b5\u03b9\u03b4\u03bf\u03c2"),
        ("Stra\u00dfe", "STRASSE"),
        ("cafe\u0301", "caf\u00e9"),
        ("Total, net", "total_net"),
    ],
)
def test_a_columns_name_may_differ_in_case_form_and_punctuation(evaluate, table, column, wanted):
    cases = table(("cat", "dog", "cat"), header=("prompt", "other", column))
    [run] = evaluate(cases, *(["--expected-column", wanted] if wanted else [])).results
    assert (run["expected"], run["outcome"]) == ("cat", "passed")


def test_long_class_names_stay_whole_and_in_view_on_a_phone(evaluate, mock, tmp_path):
    classes = [f"Tomato leaves with bacterial spot, stage {stage:02}" for stage in range(14)]
    for seed, name in enumerate(classes):
        (tmp_path / "leaves" / name).mkdir(parents=True)
        (tmp_path / "leaves" / name / "a.png").write_bytes(png(seed))
    mock.script = lambda call: say(call, classes[-1])
    evaluate(tmp_path / "leaves")
    is_cut = (
        "name => name.parentElement.scrollWidth > name.parentElement.clientWidth || name.scrollWidth > name.clientWidth"
    )
    with chromium() as browser, opened(browser, tmp_path / "out" / "report.html", width=360) as page:
        names = page.locator(".bar .name, th bdi")
        assert names.all_text_contents() == 3 * classes and not names.evaluate_all(f"all => all.some({is_cut})")
        cell = page.get_by_role("button", name=f"Expected {classes[-1]}, answered {classes[-1]}: 1")
        cell.focus()
        for role in ("rowheader", "columnheader"):
            expect(page.get_by_role(role, name=classes[-1])).to_be_in_viewport(ratio=0.95)
        screenshot(page, "eval-long-names")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        cell.press("Enter")
        assert listed(page) == [f"{classes[-1]}/a.png"]
