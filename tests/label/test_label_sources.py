"""What `label` takes as items. The upstream answers with the numbers that it sees in the pictures."""

import base64
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pydicom
import pytest
from file_servers import HubServer, RangeServer
from labelling import SIZE, question_of, say, shown, write_picture
from robot_datasets import Camera, Spec, draw_index, task_of, write_dataset
from s3_server import s3_server  # noqa: F401
from videos import write_video

TOP, WRIST = "observation.images.top", "observation.images.wrist"
LENGTHS = (5, 3, 4)


def write_clip(path, numbers):
    return write_video(path, [draw_index(number, 0, SIZE) for number in numbers], fps=10, size=SIZE)


def write_scan(path, number):
    scan = pydicom.Dataset()
    scan.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    scan.set_pixel_data(draw_index(number, 0, SIZE), "RGB", 8)
    scan.save_as(path, enforce_file_format=True)


def repeat_question(call):
    say(call, f"{shown(call)[0][0]} {question_of(call)}")


def state_of(folder):
    return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in [folder, *folder.rglob("*")]}


@pytest.fixture(scope="module", params=[("v3.0", "h264"), ("v2.1", "png")], ids="-".join)
def robot(request, tmp_path_factory):
    version, codec = request.param
    cameras = [Camera(TOP, codec=codec), Camera(WRIST, codec=codec)]
    return write_dataset(tmp_path_factory.mktemp("robot"), Spec(LENGTHS, version, fps=10, cameras=cameras))


def test_a_folder_of_pictures_videos_and_scans_with_strays(job, tmp_path):
    source = tmp_path / "mixed"
    write_picture(source / "b" / "deep" / "two.JPG", 2, "JPEG")
    write_picture(source / "a é.png", 1)
    write_picture(source / "no-suffix", 5, "PNG")
    write_clip(source / "clip.mp4", [3] * 5)
    write_scan(source / "IM0001", 4)
    write_picture(source / ".thumbnails" / "one.png", 9)
    (source / "__MACOSX").mkdir()
    for stray in [".DS_Store", "__MACOSX/._a.png", "Thumbs.db", "notes.txt"]:
        (source / stray).write_bytes(b"nothing to look at in here")
    before = state_of(source)

    done = job.run(source, "--max-frames", 1)
    expected = {"IM0001": "4", "a é.png": "1", "b/deep/two.JPG": "2", "clip.mp4": "3", "no-suffix": "5"}
    assert list(job.answers().items()) == list(expected.items())
    assert job.table().column_names == ["id", "answer", "finish_reason", "error", "answered_by", "path"]
    assert done.stdout == f"5 items labelled: {job.out}/labels.parquet\n"
    assert done.stderr.count("skipped 5 files") == 1
    assert state_of(source) == before


def test_every_thins_out_and_a_higher_limit_goes_on(job, photos):
    source = photos(10)
    job.run(source, "--every", 3, "--limit", 2)
    assert job.column("answer") == ["0", "3"]
    job.run(source, "--every", 3)
    assert job.column("answer") == ["0", "3", "6", "9"] and job.asked() == dict.fromkeys([0, 3, 6, 9], 1)


def test_a_video_is_one_item_or_many_frames(job, tmp_path):
    clip = write_clip(tmp_path / "clip.mp4", range(20))
    job.run(clip, "--max-frames", 2, "--out", tmp_path / "whole")
    [row] = pq.read_table(tmp_path / "whole" / "labels.parquet").to_pylist()
    first, second = map(int, row["answer"].split())
    assert row["id"] == "clip.mp4" and first < 10 <= second

    job.run(clip, "--every", 4, "--start", 0.5, "--end", 1.7)
    assert job.answers() == {f"clip.mp4/{frame}": str(frame) for frame in (5, 9, 13)}
    assert job.column("frame_index") == [5, 9, 13] and job.column("timestamp") == pytest.approx([0.5, 0.9, 1.3])


def test_a_datasets_frames_by_each_camera_with_their_task(job, robot):
    job.mock.script = lambda call: say(call, f"{shown(call)} {question_of(call)}")
    job.run(robot, "--every", 2, "--episodes", "0,2", "--prompt", "Done with: {task}?")
    assert job.table().to_pylist() == [
        {
            "id": f"{episode}/{frame}/{camera}",
            "index": start + frame,
            "episode_index": episode,
            "frame_index": frame,
            "timestamp": pytest.approx(frame / 10),
            "camera": camera,
            "answer": f"[({start + frame}, {number})] Done with: {task_of(start + frame)}?",
            "finish_reason": "stop",
            "error": None,
            "answered_by": "model",
            "path": str(robot),
        }
        for episode, start in [(0, 0), (2, 8)]
        for frame in range(0, LENGTHS[episode], 2)
        for number, camera in enumerate([TOP, WRIST])
    ]


def test_an_episode_is_shown_without_its_neighbours(job, robot):
    job.mock.script = lambda call: say(call, json.dumps(shown(call)))
    job.run(robot, "--unit", "episode", "--camera", WRIST, "--fps", 10)
    assert job.column("episode_index") == [0, 1, 2]
    assert {name: json.loads(text) for name, text in job.answers().items()} == {
        f"{episode}/{WRIST}": [[index, 1] for index in indices]
        for episode, indices in enumerate([range(5), range(5, 8), range(8, 12)])
    }


def test_a_damaged_episode_costs_only_its_own_rows(job, tmp_path):
    source = write_dataset(tmp_path / "robot", Spec(LENGTHS, "v2.1"))
    video = next(source.rglob("episode_000001.mp4"))
    video.write_bytes(video.read_bytes()[:100])
    job.run(source, code=1)
    assert job.column("answer") == [None if 5 <= index < 8 else str(index) for index in range(12)]
    assert all("episode_000001.mp4" in error for error in job.column("error")[5:8])


def test_labels_choose_the_episodes_of_a_stream(job, robot):
    """As docs/label.md shows it."""
    ommat = pytest.importorskip("ommat")
    job.mock.script = lambda call: say(call, "no" if 5 <= shown(call)[0][0] < 8 else "yes")
    job.run(robot, "--unit", "episode", "--camera", TOP, "--choices", "yes,no")
    good = pq.read_table(job.out / "labels.parquet", filters=[("answer", "=", "yes")])
    with ommat.FrameStream(robot, episodes=good["episode_index"].to_pylist()) as stream:
        assert sorted(int(item["index"]) for item in stream) == [*range(5), *range(8, 12)]


def write_table(path, rows):
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        lines = ["Stock list", "", ";".join(rows[0]), *(";".join(row.values()) for row in rows)]
        path.write_text("\r\n".join(lines), encoding="utf-16")
    return path


@pytest.mark.parametrize("name", ["stock.csv", "stock.jsonl", "stock.parquet"])
def test_a_tables_columns_fill_the_prompt(job, photos, tmp_path, name):
    folder = photos(2)
    cells = [("photos/001.png", "007"), (str(folder / "000.png"), "1,50 € {Item Code}"), ("photos\\001.png", "é")]
    cells += [("photos/001.png", "again")]
    table = write_table(tmp_path / name, [{"Item Code": code, "Shot": path} for path, code in cells])
    job.mock.script = repeat_question
    job.run(table, "--prompt", 'Is {item_code} {{here}}? Say {"ok": true}')
    assert job.column("index") == [0, 1, 2, 3]
    assert job.column("id") == [*(path for path, _ in cells[:3]), "photos/001.png#2"]
    assert job.column("answer") == [
        f'{number} Is {code} {{here}}? Say {{"ok": true}}' for number, (_, code) in zip("1011", cells, strict=True)
    ]


def test_a_bad_row_fails_alone_and_pictures_may_lie_in_the_table(job, photos, tmp_path):
    inline = "data:image/png;base64," + base64.b64encode((photos(2) / "001.png").read_bytes()).decode()
    rows = [{"image": cell} for cell in ["gone.png", None, inline, "photos/000.png"]]
    job.run(write_table(tmp_path / "rows.jsonl", rows), code=1)
    assert job.answers() == {"gone.png": None, "row 1": None, "row 2": "1", "photos/000.png": "0"}
    gone, empty, *sound = job.column("error")
    assert "no such file" in gone and "nothing in the column 'image'" in empty and sound == [None, None]


def test_two_columns_of_files_need_a_choice(job, photos, tmp_path):
    photos(2)
    table = write_table(tmp_path / "rows.jsonl", [{"front": "photos/000.png", "back": "photos/001.png"}])
    assert "choose one with --column" in job.run(table, code=2).stderr
    job.run(table, "--column", "Back")
    assert job.column("answer") == ["1"]


def test_a_table_on_a_web_server(job, photos, tmp_path):
    local = photos(2) / "000.png"
    with RangeServer(tmp_path) as web:
        cells = ["photos/000.png", f"{web.url}/photos/001.png", "photos/404.png", str(local)]
        write_table(tmp_path / "rows.csv", [{"url": cell, "note": "x"} for cell in cells])
        job.run(f"{web.url}/rows.csv", code=1)
    assert job.column("answer") == ["0", "1", None, None]
    assert "may not name this machine's files" in job.column("error")[3]


def test_a_dataset_on_the_hub(job, robot, tmp_path):
    with HubServer(robot) as hub:
        job.run("hf://datasets/owner/name", "--camera", TOP, env={"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path)})
    assert job.column("answer") == [str(index) for index in range(12)]


@pytest.mark.parametrize("kind", ["datasets", "buckets"])
def test_pictures_on_the_hub_are_read_at_main_with_one_resolve_each(job, photos, tmp_path, kind):
    with HubServer(photos(3)) as hub:
        hub.small_bytes = 0
        hub.commit("v2.0", write_picture(tmp_path / "release/old.png", 9).parent)
        job.run(f"hf://{kind}/owner/name", env={"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path)})
    job.assert_whole(3)
    assert sorted(seen.path[-7:] for seen in hub.requests if seen.path.endswith(".png")) == job.column("id")


@pytest.mark.extras
def test_a_folder_in_s3(job, photos, s3_server):  # noqa: F811
    source = photos(3)
    (source / "README.md").write_text("These are three pictures.")
    assert "skipped 1 file" in job.run(s3_server.upload(source), env=s3_server.variables).stderr
    job.assert_whole(3)


@pytest.mark.parametrize(
    ("source", "flags", "words"),
    [
        ("nowhere", [], "no such file or folder"),
        ("empty", [], "has nothing to ask about"),
        ("photos", ["--camera", "top"], "--camera is only for a LeRobot dataset"),
        ("photos", ["--prompt", "Is it {colour}?"], "the source fills no placeholders"),
        ("photos", ["--prompt", " "], "the prompt is empty"),
        ("photos", ["--out", "photos/labels"], "never written to"),
        ("photos", ["--out", "link/labels"], "never written to"),
        ("photos", ["--shard", "5/4"], "give I/N"),
        ("photos", ["--export", "xlsx"], "give csv or jsonl"),
        ("labels.csv", ["--out", "."], "which the results could replace"),
        ("labels.csv", ["--prompt", "Is it {colour}?"], "only {image}, {size}"),
    ],
)
def test_a_wrong_call_is_refused_before_anything_is_asked(job, photos, tmp_path, source, flags, words):
    (tmp_path / "link").symlink_to(photos(1))
    (tmp_path / "empty").mkdir()
    (tmp_path / "labels.csv").write_text("image,size\nphotos/000.png,M\n")
    before = state_of(tmp_path / "photos")
    assert words in job.run(source, *flags, code=2, cwd=tmp_path).stderr
    assert job.mock.calls == [] and state_of(tmp_path / "photos") == before
