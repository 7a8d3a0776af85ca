"""`label` on zips, tars and WebDataset's shards, which are read where they lie."""

import io
import json
import os
import struct
import tarfile
import zipfile

import pytest
from file_servers import RangeServer
from labelling import SIZE, question_of, say, shown
from published import picture, write_folder, write_tar, write_zip
from robot_datasets import draw_index
from videos import write_video

FILES = {
    "./b/é 2.png": 2,
    "a/1.PNG": 1,
    "no-suffix": 3,
    "__MACOSX/a/._1.PNG": "junk",
    "notes.txt": "nothing to see here",
}
ANSWERS = {"b/é 2.png": "2", "a/1.PNG": "1", "no-suffix": "3"}


class Pipe(io.BytesIO):
    """A zip that is written to one has each file's size after the file."""

    def seek(self, *_):
        raise OSError


def write_streamed_zip(path, files, compression):
    with zipfile.ZipFile(pipe := Pipe(), "w", compression) as archive:
        for name, content in files.items():
            with archive.open(name, "w", force_zip64=True) as member:
                member.write(picture(content) if isinstance(content, int) else content.encode())
    path.write_bytes(pipe.getvalue())
    return path


def write_zip64(path, files):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 10)
        patch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 1)
        return write_zip(path, files)


WRITERS = {
    "deflate.zip": write_zip,
    "stored.ZIP": lambda path, files: write_zip(path, files, zipfile.ZIP_STORED),
    "bzip2.zip": lambda path, files: write_zip(path, files, zipfile.ZIP_BZIP2),
    "streamed.zip": lambda path, files: write_streamed_zip(path, files, zipfile.ZIP_DEFLATED),
    "streamed and stored.zip": lambda path, files: write_streamed_zip(path, files, zipfile.ZIP_STORED),
    "64.zip": write_zip64,
    "pax.tar": write_tar,
    "gnu-without-suffix": lambda path, files: write_tar(path, files, tarfile.GNU_FORMAT),
}


def repeat_question(call):
    say(call, f"{[number for number, _ in shown(call)]} {question_of(call)}")


@pytest.mark.parametrize("name", WRITERS)
def test_an_archive_is_a_folder(job, tmp_path, name):
    done = job.run(WRITERS[name](tmp_path / name, FILES))
    assert list(job.answers().items()) == list(ANSWERS.items())
    assert done.stderr.count("skipped 2 files") == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted([name, "out"])


@pytest.mark.parametrize("write", [write_zip, write_tar])
def test_a_video_in_an_archive_on_a_web_server(job, tmp_path, write):
    clip = write_video(tmp_path / "clip.mp4", [draw_index(7, 0, SIZE)] * 5, fps=10, size=SIZE)
    name = write(tmp_path / "web" / f"all.{write.__name__[-3:]}", {"clip.mp4": clip.read_bytes(), "1.png": 1}).name
    with RangeServer(tmp_path / "web") as web:
        job.run(f"{web.url}/{name}", "--max-frames", 1)
        assert "check the URL" in job.run(f"{web.url}/other.zip", code=2).stderr
    assert job.answers() == {"clip.mp4": "7", "1.png": "1"}


def test_a_zip_that_grows_costs_only_its_new_files(job, tmp_path):
    job.run(write_zip(tmp_path / "all.zip", {"1.png": 1, "2.png": 2}))
    job.asked()
    job.run(write_zip(tmp_path / "all.zip", {"0.png": 0, "1.png": 1, "2.png": 5}))
    assert job.answers() == {"0.png": "0", "1.png": "1", "2.png": "5"} and job.asked() == {0: 1, 5: 1}


def test_webdataset_samples_have_their_texts_as_columns(job, tmp_path):
    source = write_folder(tmp_path / "set", {"README.md": "A dataset.", "figures/results.png": 99})
    for shard in range(2):
        files = {}
        for number in range(3 * shard, 3 * shard + 3):
            files[f"{number:04}.cls"] = f"{number % 2}\n"
            files[f"{number:04}.jpg"] = picture(number, "JPEG")
            files[f"{number:04}.json"] = json.dumps({"caption": f"photo {number}"}) if number != 4 else "{"
        write_tar(source / f"train-{shard:06}.tar", files | {"9999.txt": "alone"})
    job.mock.script = repeat_question
    done = job.run(source, "--prompt", "{caption}/{cls}")
    assert job.answers() == {
        f"train-{number // 3:06}.tar/{number:04}.jpg": f"[{number}] {f'photo {number}' * (number != 4)}/{number % 2}"
        for number in range(6)
    }
    report = (job.out / "report.html").read_text()
    for words in [
        "(2, such as figures/results.png)",
        "(1: train-000001.tar/0004.json)",
        "(2, such as train-000000.tar/9999)",
    ]:
        assert done.stderr.count(words) == 1 and words.strip("()").split("/")[0] in report


@pytest.mark.parametrize(
    ("files", "flags", "answers"),
    [
        ({"0.left.png": 1, "0.right.png": 2, "1.left.png": 3, "1.right.png": 4}, [], ["1 2", "3 4"]),
        ({"0.left.png": 1, "0.right.png": 2, "1.left.png": 3, "1.right.png": 4}, ["--column", "right.png"], ["2", "4"]),
        ({"a.0.png": 1, "a.1.png": 2, "a.txt": "two", "b.0.png": 3, "b.txt": "one"}, [], ["1 2", "3"]),
        ({"cat.0.png": 1, "cat.1.png": 2, "dog.0.png": 3, "dog.1.png": 4}, [], ["1", "2", "3", "4"]),
        ({"cat.0.png": 1, "cat.0.txt": "a", "cat.1.png": 2, "cat.1.txt": "b"}, [], ["1", "2"]),
    ],
)
def test_which_pictures_are_one_sample(job, tmp_path, files, flags, answers):
    job.run(write_tar(tmp_path / "shard.tar", files), *flags)
    assert job.column("answer") == answers


@pytest.mark.parametrize("stray", ["backup.zip", "train.zip", "shard.tar", "old/000000.tar", "all.tar.gz"])
def test_a_stray_archive_among_photos_is_skipped(job, photos, stray):
    source = photos(2)
    (write_zip if stray.endswith("zip") else write_tar)(source / stray, {f"{n}.png": n for n in range(5, 9)})
    assert f"skipped 1 file that is no picture or video: {stray}" in job.run(source).stderr
    assert job.answers() == {"000.png": "0", "001.png": "1"}


def test_a_damaged_or_oversized_member_fails_alone(job, tmp_path):
    source = write_zip(tmp_path / "all.zip", {f"{n}.bmp": picture(n, "BMP") for n in range(3)}, zipfile.ZIP_STORED)
    data = bytearray(source.read_bytes())
    data[5000] ^= 1  # one pixel of the first, which only the checksum can show
    source.write_bytes(data)
    with zipfile.ZipFile(source, "a", zipfile.ZIP_DEFLATED) as archive:
        for name, claimed in [("huge.png", 5 << 30), ("lying.png", 100)]:
            archive.writestr(name, picture(9) + bytes(1 << 20))
            archive.getinfo(name).file_size = claimed
    job.run(source, code=1)
    assert job.column("answer") == [None, "1", "2", None, None]
    damaged, _, _, huge, lying = job.column("error")
    assert "CRC" in damaged and "the limit is 4" in huge and "longer than the archive says" in lying


def locked(data):
    at = data.index(b"PK\1\2") + 8
    return data[:at] + struct.pack("<H", 1) + data[at + 2 :]


@pytest.mark.parametrize(
    ("name", "spoil", "words"),
    [
        ("all.zip", lambda data: data[:-30], "damaged or cut short"),
        ("all.zip", locked, "locked with a password"),
        ("all.tar", lambda data: data[:600], "damaged or cut short"),
        ("all.tar", lambda data: data[: data.index(b"2.png")], "its end is missing"),
        ("all.tar", lambda data: data[: data.index(b"2.png")] + bytes(3 << 20), "long run of zeros"),
        ("all.tar", lambda data: data.replace(b"2.png", b"9.png"), "damaged or cut short"),
        ("all.tgz", lambda data: b"\x1f\x8b" + bytes(600), "unpack it first"),
        ("all.tar", lambda data: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_an_archive_that_may_lack_files_is_refused(job, tmp_path, name, spoil, words):
    source = (write_zip if name.endswith("zip") else write_tar)(tmp_path / name, {f"{n}.png": n for n in range(3)})
    source.write_bytes(spoil(source.read_bytes()))
    assert words in job.run(source, code=2).stderr and job.mock.calls == []


def test_an_archive_that_is_replaced_halts_the_job(job, tmp_path):
    shard = write_tar(tmp_path / "shards" / "000.tar", {f"{n}.png": n for n in range(3)})
    usual = job.mock.script

    def replace(call):
        job.mock.script = usual
        os.replace(write_tar(tmp_path / "new.tar", {f"{n}.png": n + 10 for n in range(4)}), shard)
        os.utime(shard, (1, 1))
        usual(call)

    job.mock.script = replace
    assert "has changed since it was listed" in job.run(shard.parent, "--in-flight", 1, code=1).stderr
    assert job.answers() == {"000.tar/0.png": "0"}
    job.run(shard.parent)
    assert job.column("answer") == ["10", "11", "12", "13"]
