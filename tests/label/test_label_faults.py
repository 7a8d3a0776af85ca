"""What is the whole job's fault halts it, and what is assumed about items is said."""

import os
import shutil
import subprocess
import zlib

import numpy as np
import pytest
from labelling import number_of, read_numbers, write_picture
from PIL import Image
from reports import chromium, opened
from robot_datasets import Camera, Spec, write_dataset
from upstreams import chunk, frames
from videos import write_video


def is_control(call):
    return "Hello" in call.prompt


@pytest.mark.parametrize("count", [3, 60])
@pytest.mark.parametrize("code", [None, "context_length_exceeded"])
def test_an_upstream_that_refuses_everything_blames_no_item(job, photos, count, code):
    source = photos(count)
    job.mock.script = lambda call: call.refuse(400, "unknown field", code)
    done = job.run(source, "--in-flight", 2, code=1)
    assert "no item is blamed" in done.stderr and "unknown field" in done.stderr
    assert job.column("id") == [] and len(job.asked()) <= 16 + 2 + 1

    job.mock.script = read_numbers
    job.run(source)
    job.assert_whole(count)


def test_an_upstream_that_starts_to_refuse_keeps_the_answers_before(job, photos):
    job.mock.script = lambda call: read_numbers(call) if len(job.mock.calls) <= 5 else call.refuse(400)
    assert "5 of 40 items are finished" in job.run(photos(40), "--in-flight", 1, code=1).stderr
    job.assert_whole(5)


def test_a_long_run_of_items_that_are_refused_for_their_own_sake_does_not_halt(job, photos):
    job.mock.script = lambda call: read_numbers(call) if is_control(call) or number_of(call) == 39 else call.refuse(400)
    assert "1 item labelled, 39 failed" in job.run(photos(40), code=1).stdout


def test_a_model_that_cannot_see_is_refused_before_any_item(job, photos, tiny_model):
    assert "reads only text" in job.run(photos(2), "--model", tiny_model("llama3"), "--threads", 1, code=2).stderr
    assert not (job.out / "labels.parquet").exists()


@pytest.mark.parametrize("count", [4, 40])
@pytest.mark.parametrize("kind", ["folder", "table"])
def test_a_source_that_vanishes_blames_no_item(job, photos, tmp_path, kind, count):
    source = folder = photos(count)
    if kind == "table":
        source = tmp_path / "rows.csv"
        source.write_text("image\n" + "".join(f"photos/{number:03}.png\n" for number in range(count)))

    def unmount(call):
        if number_of(call) == 1:
            folder.rename(tmp_path / "away")
        read_numbers(call)

    job.mock.script = unmount
    assert "the source can no longer be read" in job.run(source, "--in-flight", 1, code=1).stderr
    assert job.column("answer") == ["0", "1"]

    (tmp_path / "away").rename(folder)
    job.mock.script = read_numbers
    job.run(source)
    assert job.column("answer") == [str(number) for number in range(count)]


def test_a_silent_upstream_is_warned_of_and_then_halts_the_job(job, photos):
    source = photos(3)
    job.mock.script = lambda call: call.stream(end="open")
    said = job.run(source, "--stall-timeout", 1, code=1).stderr
    assert said.index("warning: no answer has come") < said.index("raise --stall-timeout")
    assert job.column("id") == []


def test_a_content_filter_is_an_error_if_it_leaves_nothing(job, photos):
    texts = ["", "The first half", "The first half"]
    job.mock.script = lambda call: call.stream(
        *frames([chunk({"content": texts[number_of(call)]}, "content_filter"), "[DONE]"])
    )
    done = job.run(photos(3), code=1)
    assert job.column("answer") == [None, *texts[1:]] and "content filter" in job.column("error")[0]
    assert "cut short by the upstream's content filter (2 items, such as '001.png')" in done.stderr


def test_notices_are_counted_over_all_runs_on_the_terminal_and_in_the_report(job, photos, tiny_model):
    source = photos(2)
    dim = np.arange(64 * 96, dtype=np.uint16).reshape(64, 96) % 4096
    Image.fromarray(dim).save(source / "scan-1.png")
    shutil.copy(source / "scan-1.png", source / "scan-2.png")  # the decode cache serves it
    Image.fromarray(dim // 2).save(source / "scan-3.png")
    (source / "notes.txt").write_text("no picture")
    flags = ["--model", tiny_model("vision"), "--threads", 1, "--max-tokens", 1, "--prompt", "A?", "--prompt", "B?"]
    job.run(source, *flags, "--shard", "0/2")
    said = job.run(source, *flags).stderr

    [line] = [line.removeprefix("ommat: ") for line in said.splitlines() if "scaled to be seen" in line]
    assert line.endswith("(3 items, such as 'scan-1.png')")
    with chromium() as browser, opened(browser, job.out / "report.html") as page:
        text = page.locator("body").inner_text()
        assert line in text and "notes.txt" in text


def write_flat_png(path, side):
    def part(kind, content):
        return len(content).to_bytes(4) + kind + content + zlib.crc32(kind + content).to_bytes(4)

    header = part(b"IHDR", side.to_bytes(4) * 2 + bytes([1, 0, 0, 0, 0]))  # one bit a pixel
    rows = part(b"IDAT", zlib.compress(bytes(side * (1 + side // 8))))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + rows + part(b"IEND", b""))


def test_a_picture_over_the_memory_budget_is_not_decoded_for_its_thumbnail(job, tmp_path):
    def peak_bytes(source, code):
        command = job.command(source, "--media-memory", "32MiB", "--out", tmp_path / f"{source.name}-out")
        with subprocess.Popen(command) as process:
            _, status, usage = os.wait4(process.pid, 0)
        assert os.waitstatus_to_exitcode(status) == code
        return usage.ru_maxrss * 1024

    usual = peak_bytes(write_picture(tmp_path / "small.png", 0), 0)
    write_flat_png(tmp_path / "map.png", 14_000)
    assert peak_bytes(tmp_path / "map.png", 1) < usual + 14_000 * 14_000


@pytest.mark.parametrize("kind", ["video", "dataset"])
def test_frames_are_decoded_within_the_memory_budget(job, tmp_path, kind):
    """A frame is 2.6 MiB, but a decoder may keep twenty."""
    size, source = (1280, 720), tmp_path / ("clip.mp4" if kind == "video" else "robot")
    if kind == "video":
        write_video(source, 2, size=size)
    else:
        write_dataset(source, Spec([2], cameras=[Camera(size=size)]))
    job.run(source, "--every", 1, "--media-memory", "32MiB", code=1)
    assert all("raise --media-memory" in error for error in job.column("error")) and job.mock.calls == []
    assert "2 items labelled" in job.run(source, "--every", 1, "--media-memory", "128MiB", "--retry-failed").stdout


def test_a_file_replaced_before_its_turn_is_stored_under_the_version_that_was_read(job, photos, tmp_path):
    source = photos(2)
    file, old = source / "001.png", tmp_path / "old.png"

    def replace(call):
        if number_of(call) == 0:
            file.rename(old)
            os.utime(write_picture(file, 7), (1, 1))
        read_numbers(call)

    job.mock.script = replace
    job.run(source, "--in-flight", 1)
    job.mock.script = read_numbers
    job.run(source)
    assert job.column("answer") == ["0", "7"] and job.asked() == {0: 1, 7: 1}
    old.rename(file)
    job.run(source)
    assert job.column("answer") == ["0", "1"]
