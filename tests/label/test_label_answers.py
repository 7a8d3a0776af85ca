"""The columns, exports and report of `label`, and its dry run."""

import csv
import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from labelling import number_of, question_of, say
from reports import chromium, figure, listed, opened, screenshot
from servers import Server
from upstreams import chunk, frames, png


@pytest.fixture
def engine(tiny_model):
    return ["--model", tiny_model("vision"), "--threads", 1]


def score(scores):
    """A script that gives each picture its probability of `cat`, and the mass of both choices."""

    def script(call):
        cat, mass = scores[number_of(call)]
        scored = {"probabilities": {"cat": cat, "dog": 1 - cat}, "choices_mass": mass}
        say(call, "cat" if cat > 0.5 else "dog", ommat_choices=scored)

    return script


def read_csv(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_choices_have_their_probabilities_and_a_low_mass_is_warned_of(job, photos):
    job.mock.script = score([(0.75, 0.5), (0.125, 0.0625)])
    done = job.run(photos(2), "--choices", "cat,dog", "--export", "csv")
    assert job.column("answer") == ["cat", "dog"]
    assert job.column("probability") == [0.75, 0.875] and job.column("choices_mass") == [0.5, 0.0625]
    assert job.column("probabilities") == [{"cat": 0.75, "dog": 0.25}, {"cat": 0.125, "dog": 0.875}]
    assert [row["probabilities.dog"] for row in read_csv(job.out / "labels.csv")] == ["0.25", "0.875"]
    assert "in 1 of 2 answers the choices hold under 10%" in done.stderr


def test_an_upstream_that_cannot_score_is_constrained(job, photos):
    job.mock.model["owned_by"] = "vllm"
    job.mock.script = lambda call: say(call, json.dumps({"answer": "dog"}))
    job.run(photos(1), "--choices", "cat,dog")
    schema = job.mock.calls[0].body["response_format"]["json_schema"]["schema"]
    assert schema["properties"]["answer"]["enum"] == ["cat", "dog"]
    [row] = job.table().to_pylist()
    assert [row[name] for name in ("answer", "probability", "probabilities", "choices_mass")] == ["dog", *[None] * 3]


def test_properties_keep_the_names_path_and_answered_by(job, photos, tmp_path):
    answer = {"path": "gravel", "answered_by": "a sign"}
    schema = {"type": "object", "properties": dict.fromkeys(answer, {"type": "string"})}
    (tmp_path / "schema.json").write_text(json.dumps(schema))
    job.mock.script = lambda call: say(call, json.dumps(answer))
    folder = photos(1)
    job.run(folder, "--schema", tmp_path / "schema.json")
    paths = [str(file) for file in folder.iterdir()]
    assert job.table().select([*answer, "item_answered_by", "item_path"]).to_pylist() == [
        answer | {"item_answered_by": "model", "item_path": paths[0]}
    ]
    first, job.out = job.out, tmp_path / "second"
    job.run(first / "labels.parquet")
    assert job.column("path") == paths and job.column("error") == [None]


def test_a_schemas_fields_become_typed_columns(job, photos, tmp_path):
    properties = {
        "colour": {"$ref": "#/$defs/colour"},
        "count": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
        "price": {"type": "number"},
        "torn": {"type": "boolean"},
        "tags": {"type": "array", "items": {"type": "string"}},
        "ID": {"type": "string"},
    }
    schema = {"type": "object", "properties": properties, "$defs": {"colour": {"enum": ["red", "blue"]}}}
    (tmp_path / "schema.json").write_text(json.dumps(schema))
    whole = {"colour": "red", "count": 2**53 + 1, "price": 3, "torn": False, "tags": ["a"], "ID": "007"}
    texts = [json.dumps(whole), '{"count": null, "price": "cheap"}', '{"colour": "bl']
    job.mock.script = lambda call: say(call, texts[number_of(call)])
    job.run(photos(3), "--schema", tmp_path / "schema.json", "--export", "jsonl")

    fields = job.table().select(["colour", "count", "price", "torn", "tags", "answer_ID"])
    assert fields.schema.types == [pa.string(), pa.int64(), pa.float64(), pa.bool_(), pa.string(), pa.string()]
    first, *others = (list(row.values()) for row in fields.to_pylist())
    assert first == ["red", 2**53 + 1, 3.0, False, '["a"]', "007"] and others == [[None] * 6] * 2
    assert job.column("answer") == texts
    assert json.loads((job.out / "labels.jsonl").read_text().splitlines()[0])["tags"] == ["a"]


def test_each_prompt_has_its_own_columns(job, photos):
    job.mock.script = lambda call: say(call, f"{question_of(call)} {number_of(call)}")
    job.run(photos(2), "--prompt", "Colour?", "--prompt", "Size, roughly?")
    assert job.column("answer") == ["Colour? 0", "Colour? 1"]
    assert job.column("answer_2") == ["Size, roughly? 0", "Size, roughly? 1"]


def test_several_prompts_share_one_encoding_and_its_prefix(build, job, engine, tmp_path):
    def work_for(source, out, *prompts):
        before = server.metrics()
        flags = [word for prompt in prompts for word in ("--prompt", prompt)]
        job.run(source, *flags, "--upstream", server.url, "--max-tokens", 2, "--out", tmp_path / out)
        return {name: value - before.get(name, 0) for name, value in server.metrics().items()}

    for seed in range(2):
        (tmp_path / f"{seed}.png").write_bytes(png(seed))
    server = Server(build / "ommat", tmp_path, *engine)
    try:
        one = work_for(tmp_path / "0.png", "one", "a")
        three = work_for(tmp_path / "1.png", "three", "a", "b", "c")
    finally:
        server.stop()
    assert three["ommat_embedding_cache_computed_total"] == one["ommat_embedding_cache_computed_total"] > 0
    assert three["ommat_cached_tokens_total"] >= 2 * one["ommat_media_tokens_total"] > 0


def test_a_label_equals_what_generate_says(ommat, job, photos, engine):
    source = photos(3)
    job.run(source, *engine, "--choices", "a,b b,c")
    row = job.table().to_pylist()[2]
    alone = ommat("generate", *engine, "--choices", "a,b b,c", "--json", "--image", source / "002.png", "Which?")
    completion = json.loads(alone.stdout)
    assert row["answer"] == completion["choices"][0]["message"]["content"]
    assert completion["ommat_choices"].items() <= row.items()


def test_exports_keep_text_as_text(job, photos):
    texts = ["007", "1e5", 'a "b",\nc', "=1+1", "-5", "@home", "naïve 猫", "null", ""]
    job.mock.script = lambda call: say(call, texts[number_of(call)])
    source = photos(len(texts))
    job.run(source, "--limit", 1, "--export", "csv,jsonl")
    job.run(source)

    assert job.column("answer") == texts
    assert [
        json.loads(line) for line in (job.out / "labels.jsonl").read_bytes().splitlines()
    ] == job.table().to_pylist()
    guarded = ["'" + text if text.startswith(("=", "-", "@")) else text for text in texts]
    assert [row["answer"] for row in read_csv(job.out / "labels.csv")] == guarded
    assert '"000.png","007","stop",,"model","/' in (job.out / "labels.csv").read_bytes().decode()


def test_answers_that_were_cut_short_are_counted(job, photos):
    job.mock.script = lambda call: call.stream(*frames([chunk({"content": "and so"}, "length"), "[DONE]"]))
    assert "2 answers stopped at the limit of 512 tokens" in job.run(photos(2)).stderr
    assert job.column("finish_reason") == ["length", "length"]


def test_a_dry_run_counts_the_tokens_that_the_job_would_take(ommat, job, photos, engine):
    source = photos(5)
    alone = ommat("generate", *engine, "--max-tokens", 1, "--json", "--image", source / "000.png", "Which?")
    each = json.loads(alone.stdout)["usage"]["prompt_tokens"]
    said = job.run(source, *engine, "--max-tokens", 1, "--dry-run").stdout
    assert re.fullmatch(rf"items: +5\nprompt tokens: {5 * each}\nanswer tokens: about 5\ntime: +about .*\n", said)
    assert not job.out.exists()


def test_a_dry_run_of_a_long_job_asks_about_a_few_items(job, photos):
    said = job.run(photos(100), "--dry-run", "--in-flight", 4).stdout
    assert re.search(r"items: +100\nprompt tokens: about \d+\nanswer tokens: about 700\n", said)
    assert len(job.mock.calls) <= 5


def test_a_table_longer_than_a_row_group(job, tmp_path):
    rows = 65_536 + 10
    (tmp_path / "rows.csv").write_text("image,n\n" + "".join(f",{row}\n" for row in range(rows)))
    job.run(tmp_path / "rows.csv", code=1)
    assert pq.read_metadata(job.out / "labels.parquet").num_row_groups == 2
    assert job.column("index") == list(range(rows))


def test_the_report_shows_the_failed_and_the_least_certain_first(job, photos):
    source = photos(4)
    (source / "broken.png").write_bytes((source / "000.png").read_bytes()[:60])
    job.mock.script = score([(0.9, 0.9), (0.45, 0.9), (0.01, 0.9), (0.7, 0.9)])
    job.run(source, "--choices", "cat,dog", code=1)
    with chromium() as browser, opened(browser, job.out / "report.html") as page:
        screenshot(page, "label-job")
        assert listed(page) == ["broken.png", "001.png", "003.png", "000.png", "002.png"]
        assert (figure(page, "Answered"), figure(page, "Failed")) == ("4", "1")
        assert page.locator("#rows img").count() == 4


def test_the_report_has_a_chart_and_a_filter_for_each_prompt(job, photos):
    def script(call):
        is_yes = number_of(call) % 2 == 0 if question_of(call) == "Even?" else number_of(call) < 3
        say(call, "yes" if is_yes else "no")

    job.mock.script = script
    source = photos(10)
    job.run(source, "--prompt", "Even?", "--prompt", "Small?")
    with chromium() as browser, opened(browser, job.out / "report.html") as page:
        screenshot(page, "label-two-prompts")
        assert (page.locator("h1").text_content(), figure(page, "Answered"), len(listed(page))) == ("photos", "10", 10)
        even, small = (page.locator("#charts section", has_text=prompt) for prompt in ("Even?", "Small?"))
        assert even.locator("b").all_text_contents() == ["50.0%", "50.0%"]
        assert small.locator("b").all_text_contents() == ["70.0%", "30.0%"]
        small.get_by_role("button", name="yes").click()
        assert listed(page) == ["000.png", "001.png", "002.png"]
        page.get_by_label("Answer 1: Even?").select_option("no")
        assert listed(page) == ["001.png"] and page.locator("#rows .said").all_text_contents() == ["no", "yes"]
    assert str(source) not in (job.out / "report.html").read_text()


def obey(call):
    """Takes the last choice, or fills in the schema."""
    if choices := call.body.get("answer_choices"):
        probabilities = dict.fromkeys(choices, 0.0) | {choices[-1]: 1.0}
        return say(call, choices[-1], ommat_choices={"probabilities": probabilities, "choices_mass": 0.0625})
    say(call, '{"count": 3}' if "response_format" in call.body else "anything")


@pytest.fixture
def counting(tmp_path):
    (tmp_path / "count.json").write_text('{"type": "object", "properties": {"count": {"type": "integer"}}}')
    return tmp_path / "count.json"


def test_each_prompt_may_have_its_own_choices_or_schema(ommat, job, photos, counting, tmp_path):
    job.mock.script, source = obey, photos(2)
    flags = ["--prompt", "Colour?", "--choices", "red,blue", "--prompt", "Describe.", "--free-text"]
    flags += ["--prompt", "How many?", "--schema", counting, "--prompt", "Size?", "--choices", "S,M,L"]
    job.run(source, *flags, "--limit", 1)
    assert "--prompt was" in job.run(source, *flags[:-1], "S,M", code=2).stderr
    job.run(source, *flags)

    row = job.table().to_pylist()[1]
    assert {name: value for name, value in row.items() if name.startswith(("answer", "probabilities", "count"))} == {
        "answer": "blue",
        "probabilities": {"red": 0, "blue": 1},
        "answer_2": "anything",
        "answer_3": '{"count": 3}',
        "count_3": 3,
        "answer_4": "L",
        "probabilities_4": {"S": 0, "M": 0, "L": 1},
    } | {f"answered_by{suffix}": "model" for suffix in ("", "_2", "_3", "_4")}

    ommat("export", job.out, "--to", tmp_path / "classes", "--format", "folders", "--only", "blue")
    assert len(list((tmp_path / "classes" / "blue").iterdir())) == 2


def test_choices_are_given_once_for_all_prompts_or_once_for_each(job, photos):
    job.mock.script, source = obey, photos(1)
    assert "is for every prompt" in job.run(source, "--prompt", "A?", "--choices", "x,y", "--prompt", "B?").stderr
    assert job.column("answer") == job.column("answer_2") == ["y"]
    assert "every prompt" not in job.run(source, "--prompt", "A?", "--prompt", "B?", "--choices", "x,y").stderr
    job.run(source, "--prompt", "A?", "--choices", "x,y", "--prompt", "B?", "--choices", "x,y")
    assert len(job.mock.calls) == 2
    assert "2 times for 1 prompt" in job.run(source, "--choices", "x,y", "--free-text", code=2).stderr


@pytest.mark.parametrize(
    ("prompt", "is_named"), [("A Cat, or a dog?", True), ("A cat?", False), ("Which category of dogma?", False)]
)
def test_only_those_who_have_not_named_the_choices_are_told_to(ommat, job, photos, tmp_path, prompt, is_named):
    job.mock.script, source = obey, photos(1)
    (tmp_path / "cases.csv").write_text("image,expected\nphotos/000.png,dog\n")
    flags = ["--choices", "cat,dog", "--upstream", job.mock.url]
    for said in [
        job.run(source, "--prompt", prompt, "--choices", "cat,dog").stderr,
        (job.out / "report.html").read_text(),
        ommat("eval", tmp_path / "cases.csv", "--prompt", prompt, *flags, "--out", tmp_path / "eval").stderr,
        ommat("generate", prompt, *flags).stderr,
    ]:
        assert ("name the choices" in said, "with the choice alone" in said) == (not is_named, is_named)
