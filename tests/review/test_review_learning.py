"""What checks teach, through a tiny embedder whose random weights still tell tints apart."""

import json

import pyarrow.parquet as pq
import pytest
from labelling import number_of
from reviewing import CHOICES, name, say_choice, truth, write_tinted

TRUTH = {name(number): truth(number) for number in range(36)}
FIRST = dict(list(TRUTH.items())[:15])


@pytest.fixture
def embedder(tiny_model):
    return "--embedder", tiny_model("siglip")


def test_the_other_items_are_answered_again_and_stay_so(job, embedder):
    job.label(36)
    before = job.table()
    totals = json.loads(job.correct(FIRST, *embedder, "--json", embeds=True).stdout)
    assert (totals["corrected"], totals["relearned"]) == (5, 7)
    assert job.answers() == TRUTH
    assert job.column("answered_by") == ["person"] * 15 + ["embedding"] * 21

    after = job.table()
    job.label()
    assert job.table() == after
    job.review("--undo")
    assert job.table() == before


def test_files_that_changed_are_embedded_again_to_learn(job, embedder):
    job.label(36)
    job.review("--summary", *embedder)
    job.label(36)
    job.correct(FIRST, embeds=True)
    assert job.answers() == TRUTH


def test_confirmations_and_audits_change_no_other_answer(job, embedder):
    job.label(36)
    job.correct({item: answer for item, answer in FIRST.items() if answer != "blue"}, *embedder, embeds=True)
    job.correct({item: TRUTH[item] for item in job.next(18, "--audit")}, "--audit")
    assert list(job.checks().values()).count("blue") >= 4
    assert set(job.column("answered_by")) == {"person", "model"}


def test_corrections_are_kept_where_no_embedder_can_be_had(job, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    job.label(9)
    checks = {name(1): "blue", name(4): "blue"}
    assert "items without an embedding keep their answers" in job.correct(checks, embeds=True).stderr
    assert job.checks() == checks


def test_only_the_jobs_own_items_are_embedded(job, embedder):
    job.label(6, "--limit", 4)
    job.review("--summary", *embedder)
    assert pq.read_table(job.out / "embeddings.parquet")["id"].to_pylist() == list(TRUTH)[:4]
    (job.out / "journal.sqlite").unlink()
    assert "has embeddings and no answers" in job.review("--summary", code=2).stderr


@pytest.mark.parametrize("form", ["folders", "column", "table"])
def test_wrong_labels_that_a_set_came_with_are_offered_first(job, embedder, form):
    """The model cannot tell, so it is the other labels that show them."""
    labels = TRUTH | {name(7): "green", name(20): "red"}
    ids = {item: f"{label}/{item}" if form == "folders" else item for item, label in labels.items()}
    for item, path in ids.items():
        write_tinted(job.photos / path, int(item[:3]))
    source = job.photos
    if form == "column":
        source /= "set.csv"
        source.write_text("image,label\n" + "".join(f"{item},{label}\n" for item, label in labels.items()))
    job.mock.script = lambda call: say_choice(call, "red", 0.5)
    job.run(source, "--choices", ",".join(CHOICES))
    if form == "table":
        job.correct(labels)
    assert set(job.next(2, *embedder)) == {ids[name(7)], ids[name(20)]}

    job.correct({ids[name(7)]: "green"})
    assert job.next(1) == [ids[name(20)]]


def test_without_embeddings_the_jobs_own_answers_judge_the_labels(job):
    for number in range(9):
        write_tinted(job.photos / ("red" if number in (2, 5) else truth(number)) / name(number), number)
    job.mock.script = lambda call: say_choice(call, truth(number_of(call) or 0), 0.5 + (number_of(call) or 0) / 20)
    job.label()
    assert job.next(2) == [f"red/{name(5)}", f"red/{name(2)}"]
