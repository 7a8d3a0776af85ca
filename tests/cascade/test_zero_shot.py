"""Labels from an embedding model alone: zero-shot, and from examples."""

import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from colours import CHOICES, COLOURS, colour_of, write_colours
from embedding_cases import CASES, recorded
from reference_cases import picture_file


def rows_in(out):
    return pq.read_table(out / "labels.parquet").to_pylist()


def test_zero_shot_probabilities_are_those_of_transformers(ommat, embedder, tmp_path):
    names, texts = CASES["siglip"]
    (tmp_path / "photos").mkdir()
    for number, name in enumerate(names):
        shutil.copy(picture_file(name, tmp_path, None), tmp_path / "photos" / f"{number}.png")
    weights = np.exp(recorded("siglip", "logits"))
    wanted = weights / weights.sum(1, keepdims=True)
    flags = [
        "--model",
        embedder,
        "--precision",
        "f32",
        "--choices",
        ",".join(text.replace(",", "\\,") for text in texts),
    ]

    ommat("label", tmp_path / "photos", *flags, "--out", tmp_path / "out")
    rows = rows_in(tmp_path / "out")
    np.testing.assert_allclose([list(row["probabilities"].values()) for row in rows], wanted, atol=1e-3)
    assert [(row["answer"], row["answered_by"]) for row in rows] == [(texts[i], "embedding") for i in wanted.argmax(1)]

    flags += ["--image", tmp_path / "photos" / "1.png"]
    assert ommat("generate", *flags).stdout == texts[wanted[1].argmax()] + "\n"
    scored = json.loads(ommat("generate", *flags, "--json").stdout)["ommat_choices"]
    np.testing.assert_allclose(list(scored["probabilities"].values()), wanted[1], atol=1e-3)


def test_examples_teach_the_choices(ommat, embedder, colours, examples, tmp_path):
    ommat("label", colours, "--examples", examples, "--embedder", embedder, "--out", tmp_path / "out")
    rows = rows_in(tmp_path / "out")
    assert len(rows) == 120 and list(rows[0]["probabilities"]) == sorted(COLOURS)
    assert all(row["id"].startswith(row["answer"]) and row["answered_by"] == "embedding" for row in rows)


def test_a_table_of_examples_is_learned_again_when_it_changes(ommat, embedder, colours, examples, tmp_path):
    table = tmp_path / "examples.csv"
    for shift in (0, 1):
        lines = [f"{file},{colour_of(int(file.stem) + shift).upper()}\n" for file in sorted(examples.glob("*/*"))]
        table.write_text("image,truth\n" + "".join(lines))
        flags = ["--examples", table, "--expected-column", "truth", "--choices", CHOICES, "--model", embedder]
        ommat("label", colours, *flags, "--out", tmp_path / "out")
        assert all(row["answer"] == colour_of(int(row["id"][-8:-4]) + shift) for row in rows_in(tmp_path / "out"))


def test_eval_warns_of_cases_among_the_examples(ommat, embedder, colours, examples, tmp_path):
    flags = ["--embedder", embedder, "--min-pass-rate", 1]
    assert "among" not in ommat("eval", colours, "--examples", examples, *flags, "--out", tmp_path / "a").stderr
    leaky = write_colours(tmp_path / "leaky", [*range(900, 909), 0, 1])
    done = ommat("eval", colours, "--examples", leaky, *flags, "--out", tmp_path / "b")
    assert "2 of the cases are among the examples" in done.stderr


def test_eval_and_label_give_the_same_zero_shot_answers(ommat, embedder, colours, tmp_path):
    ommat("eval", colours, "--model", embedder, "--limit", 9, "--out", tmp_path / "eval")
    ommat("label", colours, "--model", embedder, "--choices", CHOICES, "--out", tmp_path / "label")
    labels = {row["id"]: row for row in rows_in(tmp_path / "label")}
    results = [json.loads(line) for line in (tmp_path / "eval" / "results.jsonl").read_text().splitlines()]
    assert len(results) == 9
    for result in results:
        assert (result["answer"], result["choices_mass"]) == (labels[result["id"]]["answer"], None)
        assert result["probability"] == pytest.approx(labels[result["id"]]["probability"], abs=1e-5)


def test_options_that_do_not_go_together(ommat, embedder, tiny_model, colours, examples, tmp_path):
    broken = write_colours(tmp_path / "broken", range(3))
    (broken / "red" / "bad.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    for flags, message in [
        ([], "give a question, or --model google/siglip2"),
        (["--model", embedder], "give --choices or --examples"),
        (["--model", embedder, "--choices", CHOICES, "--cascade"], "name it with --embedder"),
        (["--embedder", embedder, "--choices", CHOICES], "--embedder goes with"),
        (["--ask", 5, "--prompt", "Which?"], "add --cascade"),
        (["--examples", examples, "--model", tiny_model("vision")], "asks no model"),
        (["--examples", examples, "--embedder", embedder, "--choices", "red,green"], "blue"),
        (["--examples", examples / "red", "--embedder", embedder], "--examples: "),
        (["--examples", broken, "--embedder", embedder], "bad.png"),
    ]:
        assert message in ommat("label", colours, *flags, "--out", tmp_path / "out", code=2).stderr
    assert "--image" in ommat("generate", "--model", embedder, "--choices", CHOICES, code=2).stderr
    assert "--choices" in ommat("generate", "--model", embedder, "--image", broken / "red" / "0000.png", code=2).stderr
