"""Frames by time, folders of videos, and the spans of one answer."""

import json
import shutil
from fractions import Fraction

import pyarrow.parquet as pq
import pytest
from labelling import SIZE, number_of, question_of, say, write_picture
from robot_datasets import Camera, Spec, draw_index, write_dataset
from videos import write_video

CHOICES = ("--choices", "a,b,c")


def film(path, numbers, **settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_video(path, [draw_index(number, 0, SIZE) for number in numbers], size=SIZE, **settings)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """40 s, in which a frame's number is twice its time."""
    return film(tmp_path_factory.mktemp("clip") / "clip.mp4", range(80), fps=2)


def changing(**firsts):
    """A script that gives each answer from that frame on, and `a` before."""

    def script(call):
        number = number_of(call) or 0
        say(call, max((first, name) for name, first in {"a": 0, **firsts}.items() if first <= number)[1])

    return script


def spans(job, *columns):
    rows = pq.read_table(job.out / "spans.parquet").to_pylist()
    return [tuple(row[name] for name in columns or ("answer", "start", "end")) for row in rows]


def test_every_so_many_seconds(job, tmp_path):
    path = film(tmp_path / "a.mp4", range(150), fps=Fraction(30000, 1001))
    job.run(path, "--every", "1.5s", "--start", "0:01")
    assert job.answers() == {f"a.mp4/{number}": str(number) for number in (30, 75, 120)}
    assert job.column("timestamp") == pytest.approx([1.001, 2.5025, 4.004])
    assert not (job.out / "spans.parquet").exists()
    job.asked()
    job.run(path, "--every", "1500ms", "--start", 1)
    assert not job.asked()
    assert "--every was '1.5s' and is now '2'" in job.run(path, "--every", 2, "--start", 1, code=2).stderr


def test_a_frame_that_stays_on_screen_is_asked_about_once(job, tmp_path):
    times = [0, 500, 1000, 7300, 13000, 13500]
    job.mock.script = changing(b=3)
    job.run(film(tmp_path / "slides.mkv", range(6), times=times, options={"bf": "0"}), "--every", "2s", *CHOICES)
    assert job.column("timestamp") == [0, 1, 7.3]
    assert job.asked() == {0: 1, 2: 1, 3: 1}
    assert spans(job, "answer", "start") == [("a", 0), ("b", 7.3)]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--every", "2.5"), "give a whole number from 1, or a time with its unit"),
        (("--every", "0s"), "give a whole number from 1, or a time with its unit"),
        (("--every", "2s", "--unit", "episode"), "--fps"),
        (("--every", "2s", "--start", "1:00"), "has nothing to ask about"),
        (("--start", "1:75"), "or a time such as 3:30"),
    ],
)
def test_times_that_make_no_sense_are_refused(job, clip, flags, words):
    assert words in job.run(clip, *flags, code=2).stderr


def test_a_picture_has_no_seconds(job, photos):
    assert "pictures are skipped" in job.run(folder := photos(2), "--every", "2s", code=2).stderr
    assert "is only for videos" in job.run(folder / "000.png", "--every", "2s", code=2).stderr


def test_a_folder_of_videos_by_frame(job, tmp_path):
    folder = tmp_path / "videos"
    film(folder / "day/one.avi", range(10), codec="mpeg4", fps=2)
    film(folder / "two.ts", range(100, 106), fps=2)
    (folder / "broken.mp4").write_bytes(film(tmp_path / "a.mp4", range(4)).read_bytes()[:600])
    write_picture(folder / "poster.png", 7)
    job.mock.script = changing(b=100)
    done = job.run(folder, "--every", "2s", *CHOICES, code=1)
    assert job.column("id") == ["broken.mp4", "day/one.avi/0", "day/one.avi/4", "day/one.avi/8", "two.ts/0", "two.ts/4"]
    assert job.asked() == dict.fromkeys([0, 4, 8, 100, 104], 1)
    assert "cut short" in job.column("error")[0] and "poster.png" in done.stderr
    assert job.column("path")[-1] == str(folder / "two.ts")
    assert spans(job, "source", "answer", "start", "end") == [("day/one.avi", "a", 0, 5), ("two.ts", "b", 0, 3)]

    shutil.rmtree(job.out)
    job.run(folder, "--unit", "frame", "--every", 5, code=1)
    assert job.column("frame_index") == [None, 0, 5, 0, 5]


def test_boundaries_are_narrowed_to_a_second_and_asked_once(job, clip):
    job.mock.script = changing(b=13, c=56)  # at 6.5 and 28 s
    done = job.run(clip, "--every", "8s", *CHOICES)
    assert job.column("timestamp") == [0, 8, 16, 24, 32]
    assert spans(job, "source", "answer", "start", "end") == [
        ("clip.mp4", "a", 0, 7),
        ("clip.mp4", "b", 7, 28),
        ("clip.mp4", "c", 28, 40),
    ]
    asked = job.asked()
    assert (len(asked), asked.total()) == (5 + 2 * 3, 5 + 2 * 3)
    assert "0:07-0:28  b" in done.stderr and "5 items labelled" in done.stdout
    assert "clip.mp4/32 at 0:16" in (job.out / "report.html").read_text().replace("\\/", "/")
    job.run(clip, "--every", "8s", *CHOICES)
    assert not job.asked()


def test_an_answer_between_two_frames_gets_its_own_span(job, clip):
    job.mock.script = changing(c=6, b=10)
    job.run(clip, "--every", "8s", "--end", 12, *CHOICES)
    assert spans(job) == [("a", 0, 3), ("c", 3, 5), ("b", 5, 12)]


def test_a_model_that_answers_at_random_is_asked_a_bounded_number_of_times(job, clip):
    job.mock.script = lambda call: say(call, "abc"[(number_of(call) or 0) // 2 % 3])
    job.run(clip, "--every", "32s", *CHOICES)
    assert job.asked().total() <= 2 + 1 + 2 + 4 * 3
    assert [span[1] for span in spans(job)[1:]] == [span[2] for span in spans(job)[:-1]]


def test_a_crash_while_narrowing_costs_only_the_question_in_flight(job, clip):
    job.mock.script = changing(b=13)
    with job.stalled_at(12, clip, "--every", "8s", *CHOICES):
        pass
    assert job.asked() == dict.fromkeys([0, 16, 32, 48, 64, 8, 12], 1)
    job.run(clip, "--every", "8s", *CHOICES)
    assert job.asked() == {12: 1, 14: 1}
    assert spans(job) == [("a", 0, 7), ("b", 7, 40)]


def test_failures_leave_a_gap_or_a_vague_boundary_until_they_are_retried(job, clip):
    usual = changing(b=13)
    job.mock.script = lambda call: call.refuse(400) if number_of(call) in (12, 48) else usual(call)
    done = job.run(clip, "--every", "8s", *CHOICES, code=1)
    assert spans(job) == [("a", 0, 8), ("b", 8, 24), ("b", 32, 40)]
    assert "1 boundary between spans could not be narrowed" in done.stderr
    job.mock.script = usual
    job.run(clip, "--every", "8s", *CHOICES, "--retry-failed")
    assert spans(job) == [("a", 0, 7), ("b", 7, 40)]


def test_the_last_shard_narrows_the_boundaries_between_all(job, clip):
    job.mock.script = changing(b=13)
    for shard in ("0/2", "1/2"):
        job.run(clip, "--every", "8s", *CHOICES, "--shard", shard)
    assert spans(job) == [("a", 0, 7), ("b", 7, 40)]
    assert set(job.asked().values()) == {1}


def test_each_prompt_has_its_own_spans(job, clip):
    scripts = {"One?": changing(b=13), "Two?": changing(c=3)}
    job.mock.script = lambda call: scripts[question_of(call) if number_of(call) is not None else "One?"](call)
    job.run(clip, "--every", "8s", "--limit", 2, "--prompt", "One?", "--prompt", "Two?", *CHOICES)
    assert spans(job, "prompt", "answer", "end") == [(1, "a", 7), (1, "b", 16), (2, "a", 2), (2, "c", 16)]


def test_episodes_by_time(job, tmp_path):
    spec = Spec((20, 9), fps=2, cameras=[Camera("top"), Camera("wrist", codec="png")])
    job.mock.script = changing(b=11, c=20)
    job.run(write_dataset(tmp_path / "robot", spec), "--every", "4s", *CHOICES)
    assert job.column("index")[::2] == [0, 8, 16, 20, 28]
    assert spans(job, "source", "episode_index", "camera", "answer", "start", "end") == [
        ("0/top", 0, "top", "a", 0, 6),
        ("0/top", 0, "top", "b", 6, 10),
        ("0/wrist", 0, "wrist", "a", 0, 6),
        ("0/wrist", 0, "wrist", "b", 6, 10),
        ("1/top", 1, "top", "c", 0, 4.5),
        ("1/wrist", 1, "wrist", "c", 0, 4.5),
    ]


def test_subtasks_start_at_the_narrowed_boundaries(job, ommat, tmp_path):
    job.mock.script = changing(b=11)
    job.run(write_dataset(tmp_path / "robot", Spec([20], fps=2)), "--every", "4s", *CHOICES)
    ommat("export", job.out, "--to", tmp_path / "copy", "--format", "lerobot")
    (subtasks, *_) = pq.read_table(tmp_path / "copy/data")["language_persistent"].to_pylist()
    assert [(entry["content"], entry["timestamp"]) for entry in subtasks] == [("a", 0), ("b", 6)]


def test_spans_follow_corrections(job, ommat, clip, tmp_path):
    def correct(**answers):
        rows = [json.dumps({"id": f"clip.mp4/{name[1:]}", "answer": answer}) for name, answer in answers.items()]
        (tmp_path / "checks.jsonl").write_text("\n".join(rows))
        ommat("review", job.out, "--corrections", tmp_path / "checks.jsonl", "--no-embed")

    job.mock.script = changing(b=13)
    job.run(clip, "--every", "8s", *CHOICES)
    correct(_0="c", _64="a")
    assert spans(job) == [("c", 0, 7), ("b", 7, 32), ("a", 32, 40)]
    correct(_0="b", _64="b")
    assert spans(job) == [("b", 0, 40)]
    job.asked()
    job.run(clip, "--every", "8s", *CHOICES)
    assert not job.asked() and spans(job) == [("b", 0, 40)]


def test_from_python(job, clip):
    ommat = pytest.importorskip("ommat")
    job.mock.script = changing(b=13)
    ommat.label(clip, prompt="Which?", choices=["a", "b"], every="8s", out=job.out, upstream=job.mock.url)
    assert spans(job) == [("a", 0, 7), ("b", 7, 40)]
    with pytest.raises(ommat.BadInputError, match="every is 'often'"):
        ommat.label(clip, prompt="Which?", every="often", out=job.out, upstream=job.mock.url)
