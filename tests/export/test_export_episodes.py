"""A job's answers in a LeRobot dataset."""

import json
import math
import os

import pytest
from exports import answering, choosing, meta_json, read_lerobot, table_in
from labelling import number_of, read_numbers, say, shown
from lerobot_cases import TOP
from robot_datasets import Camera, Spec, read_index, write_dataset

SPEC = Spec((6, 6, 6), fps=10, cameras=[Camera(), Camera("wrist")])
STEPS = ["reach", "grasp", "lift"]


@pytest.fixture
def source(tmp_path):
    return write_dataset(tmp_path / "source", SPEC)


def test_episode_answers_select_and_become_columns(job, source, export, out):
    job.mock.script = choosing(["yes", "no"], lambda n: "no" if n // 6 == 1 else "yes", lambda n: 0.75 + n // 6 / 16)
    job.run(source, "--unit", "episode", "--camera", TOP, "--choices", "yes,no")
    done = export(job.out, "lerobot", "--only", "yes")
    assert (done.exported, done.left_out) == (2, {"other_answer": 1})
    assert "left out 1 camera" in done.stderr
    items = read_lerobot(out)
    assert [read_index(item[TOP])[0] for item in items] == [*range(6), *range(12, 18)]
    expected = [("yes", 0.75, "model"), ("yes", 0.875, "model")]
    for rows in (items[::6], items[5::6], table_in(out / "meta/episodes")):
        assert [(row["answer"], row["probability"], row["answered_by"]) for row in rows] == expected

    other = out.with_name("other")
    done = export(job.out, "lerobot", "--min-probability", 0.8, "--episodes", "0,1", "--camera", "wrist", to=other)
    assert (done.exported, done.left_out) == (1, {"low_probability": 1, "not_chosen": 1})
    assert [(read_index(item["wrist"]), item["answer"]) for item in read_lerobot(other)][0] == ((6, 1), "no")


def test_every_camera_must_agree_and_has_its_own_columns(job, source, export, out):
    def by_camera(call):
        number, camera = next(iter(shown(call)), (0, 0))
        say(call, "no" if camera == 1 and number < 6 else "yes")

    job.mock.script = by_camera
    job.run(source, "--unit", "episode", "--limit", 5)
    assert export(job.out, "lerobot", "--only", "yes").left_out == {"other_answer": 1, "pending": 1}
    item = read_lerobot(out)[0]
    assert (read_index(item[TOP])[0], item[f"answer.{TOP}"], item["answer.wrist"]) == (6, "yes", "yes")


def test_a_schemas_fields_take_no_name_that_a_policy_reads(job, source, export, out, tmp_path):
    fields = {"action": {"type": "string"}, "done": {"type": "boolean"}, "cubes": {"type": ["integer", "null"]}}
    fields["camera_1"] = {"type": "string"}
    (tmp_path / "schema.json").write_text(json.dumps({"type": "object", "properties": fields}))
    job.mock.script = answering(lambda n: json.dumps({"action": "pick", "done": n < 6, "cubes": n // 6 or None}))
    job.run(source, "--unit", "episode", "--camera", TOP, "--schema", tmp_path / "schema.json")
    export(job.out, "lerobot")
    first, second, _ = read_lerobot(out)[::6]
    assert (second["action"][0], second["answer_action"], second["done"], second["cubes"]) == (-6, "pick", False, 1)
    assert math.isnan(first["cubes"]) and first["camera_1"] == ""


def test_spans_become_subtasks_that_start_on_a_row(job, source, export, out):
    job.mock.script = choosing(STEPS, lambda number: STEPS[number // 4 % 3])
    job.run(source, "--choices", ",".join(STEPS), "--episodes", "1,2")
    assert "subtasks from the camera" in export(job.out, "lerobot").stderr
    assert meta_json(out)["features"]["language_persistent"] == {"dtype": "language", "shape": [1], "names": None}
    for index, item in enumerate(read_lerobot(out), 6):
        entries = item["language_persistent"]
        assert {(entry["role"], entry["style"], entry["camera"]) for entry in entries} == {
            ("assistant", "subtask", None)
        }
        started = [entry["content"] for entry in entries if entry["timestamp"] <= item["timestamp"]]
        assert (len(entries), started[-1], item["language_events"]) == (2, STEPS[index // 4 % 3], [])

    assert export(job.out, "lerobot", "--only", "lift", to=out.with_name("lifts")).left_out == {"other_answer": 1}


def test_an_episode_with_a_frame_that_has_no_answer_is_left_out(job, source, export):
    job.mock.script = lambda call: call.refuse(400) if number_of(call) == 8 else read_numbers(call)
    job.run(source, "--camera", TOP, "--limit", 15, code=1)
    done = export(job.out, "lerobot")
    assert (done.exported, done.left_out) == (1, {"failed": 1, "pending": 1})


def test_episodes_that_changed_are_left_out_and_newer_files_are_named(job, source, export, out):
    job.run(source, "--unit", "episode", "--camera", TOP)
    write_dataset(source, Spec((6, 6, 7), fps=10, cameras=SPEC.cameras))
    os.utime(job.out / "labels.parquet", (1, 1))
    done = export(job.out, "lerobot", code=1)
    assert (done.exported, done.left_out) == (2, {"changed": 1})
    assert "3 files changed or copied after the job" in done.stderr
