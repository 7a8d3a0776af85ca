"""Pages as the items of jobs, and of what works on a job's folder."""

import contextlib
import io
import json
import random
import sqlite3

import numpy as np
import pyarrow.parquet as pq
import pytest
from colours import CHOICES
from documents import Pdf, numbered_pdf, numbered_tiff, tiff_of
from exports import choosing
from file_servers import RangeServer
from labelling import number_of, say
from PIL import Image
from published import picture, write_folder, write_shard, write_tar, write_zip
from reviewing import ReviewedJob
from robot_datasets import read_index

FILES = {"a.pdf": numbered_pdf([1, 2, 3]), "b.png": picture(4), "c.tif": numbered_tiff([5, 6]), "d": numbered_pdf([7])}
ANSWERS = {"a.pdf/1": "1", "a.pdf/2": "2", "a.pdf/3": "3", "b.png": "4", "c.tif/1": "5", "c.tif/2": "6", "d/1": "7"}


@pytest.fixture
def folder(tmp_path):
    return write_folder(tmp_path / "in", FILES)


def number_in(file):
    return read_index(np.asarray(Image.open(io.BytesIO(file)).convert("RGB")))[0]


def test_each_page_is_an_item_and_only_changed_files_are_asked_again(job, folder):
    job.run(folder)
    assert list(job.answers().items()) == list(ANSWERS.items())
    assert job.column("path") == [str(folder / id.split("/")[0]) for id in ANSWERS]
    assert job.asked() == dict.fromkeys(range(1, 8), 1)
    assert (job.out / "report.html").read_text().count("/9j/4AAQ") == 7  # thumbnails

    write_folder(folder, {"a.pdf": numbered_pdf([8]), "e.tif": numbered_tiff([9])})
    job.run(folder)
    assert job.asked() == {8: 1, 9: 1}
    assert job.column("id") == ["a.pdf/1", "b.png", "c.tif/1", "c.tif/2", "d/1", "e.tif"]


@pytest.mark.parametrize("write", [write_zip, write_tar])
def test_documents_are_read_inside_archives(job, tmp_path, write):
    job.run(write(tmp_path / f"in.{write.__name__[-3:]}", FILES))
    assert job.answers() == ANSWERS


def test_pages_limit_and_every_select(job, folder):
    said = job.run(folder, "--pages", "2-", "--limit", 3).stderr
    assert job.column("id") == ["a.pdf/2", "a.pdf/3", "b.png"] and "no pages are taken whatever --pages says" in said
    assert "none of the --pages are skipped (1" in job.run(folder, "--pages", "2-").stderr
    assert job.column("id") == ["a.pdf/2", "a.pdf/3", "b.png", "c.tif/2"]
    assert "--pages was '2-' and is now '1'" in job.run(folder, "--pages", 1, code=2).stderr

    job.out = job.out.with_name("second")
    assert "has no page 4" in job.run(folder / "a.pdf", "--pages", 4, code=2).stderr
    job.run(folder / "a.pdf", "--every", 2)
    assert job.answers() == {"a.pdf/1": "1", "a.pdf/3": "3"}


def test_shards_share_the_pages(job, folder):
    for shard in ("1/2", "2/2"):
        job.run(folder, "--shard", shard)
    job.run(folder, "--merge")
    assert job.answers() == ANSWERS and job.asked() == dict.fromkeys(range(1, 8), 1)


def test_a_table_names_documents_or_single_pages(job, folder):
    rows = ["a.pdf,x", "c.tif/2,y", "a.pdf/2,z", "a.pdf/9,", "gone.pdf,", '"[""c.tif"", ""d""]",w']
    (folder / "rows.csv").write_text("\n".join(["scan,note", *rows]))
    job.run(folder / "rows.csv", code=1)
    assert job.column("id") == ["a.pdf/1", "a.pdf/2", "a.pdf/3", "c.tif/2", "a.pdf/2#2", "a.pdf/9", "gone.pdf", "c.tif"]
    assert job.column("answer") == ["1", "2", "3", "6", "2", None, None, "5 6 7"]
    assert job.column("note")[:5] == ["x", "x", "x", "y", "z"]
    assert "has no page 9" in job.column("error")[5] and "no such file" in job.column("error")[6]


def test_results_are_the_next_jobs_source(job, folder):
    job.run(folder)
    results, job.out = job.out / "labels.parquet", job.out.with_name("second")
    job.run(results)
    assert job.answers() == ANSWERS


def test_a_pdf_beside_a_datasets_pictures_is_only_about_them(job, folder, tmp_path):
    (folder / "rows.csv").write_text("shot,origin\nb.png,a.pdf\n")
    write_shard(write_folder(tmp_path / "set", {"paper.pdf": FILES["a.pdf"]}) / "all.parquet", [4])
    write_tar(tmp_path / "samples.tar", {"0.pdf": FILES["a.pdf"], "0.png": 4, "0.txt": "a"})
    for source in (folder / "rows.csv", tmp_path / "set", tmp_path / "samples.tar"):
        job.out = tmp_path / f"out-{source.name}"
        job.run(source)
        assert job.column("answer") == ["4"]


def test_a_job_from_before_pages_keeps_its_pictures_answers(ommat, job, tmp_path):
    """Such a job skipped PDFs, and took a TIFF for its first page."""
    folder = write_folder(tmp_path / "in", {"0.png": 0, "1.png": 1, "2.tif": numbered_tiff([2])})
    job.run(folder, "--every", 2)
    write_folder(folder, {"0.pdf": numbered_pdf([8]), "2.tif": numbered_tiff([2, 3])})
    status = (folder / "2.tif").stat()
    version = f"{status.st_size} {status.st_size}-{status.st_mtime_ns // 10**9}.{status.st_mtime_ns % 10**9:09}"
    with contextlib.closing(sqlite3.connect(job.out / "journal.sqlite")) as journal, journal:
        journal.execute("DELETE FROM settings WHERE name = '--pages'")
        journal.execute("UPDATE items SET stamp = ? WHERE id = '2.tif'", [version])
        journal.execute("UPDATE results SET item_stamp = ? WHERE item = '2.tif'", [version])

    ommat("export", job.out, "--to", tmp_path / "classes", "--format", "folders")
    assert (tmp_path / "classes/2/2.tif").read_bytes() == (folder / "2.tif").read_bytes()
    assert "--pages was not given" in job.run(folder, "--every", 2, "--pages", 1, code=2).stderr
    job.asked()
    job.run(folder, "--every", 2)
    assert job.answers() == {"0.pdf/1": "8", "0.png": "0", "2.tif/1": "2", "2.tif/2": "3"}
    assert job.asked() == {8: 1, 2: 1, 3: 1}


def test_eval_takes_class_folders_and_tables_of_documents(ommat, job, tmp_path):
    def evaluate(source, *flags):
        out = tmp_path / f"eval-{source.name}"
        ommat("eval", source, "--out", out, "--upstream", job.mock.url, *flags)
        return list(map(json.loads, (out / "results.jsonl").read_text().splitlines()))

    job.mock.script = lambda call: say(call, "odd" if (number_of(call) or 0) % 2 else "even")
    folder = write_folder(tmp_path / "in", {"odd/a.pdf": numbered_pdf([1, 4]), "even/b.tif": numbered_tiff([2, 6])})
    found = [(row["id"], row["expected"], row["answer"]) for row in evaluate(folder, "--free-text")]
    assert found == [
        ("even/b.tif/1", "even", "even"),
        ("even/b.tif/2", "even", "even"),
        ("odd/a.pdf/1", "odd", "odd"),
        ("odd/a.pdf/2", "odd", "even"),
    ]
    (folder / "cases.csv").write_text("id,file,expected\nx,odd/a.pdf/2,even\ny,even/b.tif,even\n")
    found = [(row["id"], row["answer"]) for row in evaluate(folder / "cases.csv", "--prompt", "?")]
    assert found == [("x", "even"), ("y/1", "even"), ("y/2", "even")]


def test_pages_are_embedded_searched_and_told_apart(ommat, tiny_model, tmp_path):
    def invoices(*totals):
        pdf = Pdf()
        for total in totals:
            lines = " ".join(f"(Item {n} of this invoice costs {7 * n}.00) '" for n in range(40))
            pdf.page(f"BT /F 10 Tf 14 TL 72 720 Td {lines} (Total {total}) ' ET", (612, 792))
        return pdf.bytes()

    folder = write_folder(tmp_path / "in", {"a.pdf": invoices(186, 188), "b.pdf": invoices(188), "c.pdf": FILES["d"]})
    out = tmp_path / "out"
    ommat("embed", folder, "--out", out, "--model", tiny_model("siglip"), "--threads", 1)
    assert pq.read_table(out / "embeddings.parquet")["id"].to_pylist() == ["a.pdf/1", "a.pdf/2", "b.pdf/1", "c.pdf/1"]
    (best,) = json.loads(ommat("search", out, "--image", folder / "c.pdf", "--top", 1, "--json").stdout)
    assert best == {"id": "c.pdf/1", "score": pytest.approx(1, abs=1e-4)}
    assert json.loads(ommat("duplicates", out, "--json", "--threads", 1).stdout) == [["a.pdf/2", "b.pdf/1"]]


def test_pages_are_reviewed_and_exported(build, ommat, folder, tmp_path):
    job = ReviewedJob(build / "ommat", tmp_path / "out")
    with job.mock:
        job.mock.script = choosing(CHOICES.split(","), lambda number: "red")
        job.run(folder, "--choices", CHOICES)
        with job.serving("--no-embed") as server:
            assert [number_in(server.ask("/picture", position=item).body) for item in range(7)] == list(range(1, 8))
        job.correct({"a.pdf/2": "blue", "a.pdf/3": "blue", "c.tif/2": "blue"})
        write_folder(folder, {"a.pdf": numbered_pdf([1, 2, 9])})
        job.run(folder, "--choices", CHOICES)
    assert job.checks() == {"a.pdf/2": "blue", "c.tif/2": "blue"}

    ommat("export", job.out, "--to", tmp_path / "classes", "--format", "folders", "--only", "blue")
    exported = {path.name: number_in(path.read_bytes()) for path in (tmp_path / "classes/blue").iterdir()}
    assert exported == {"a.pdf_2.png": 2, "c.tif_2.png": 6}


def scans(count, kind):
    """Pages of a quarter of a MiB each."""
    pages = [random.Random(page).randbytes(512 * 512) for page in range(count)]
    if kind == "tif":
        return tiff_of([Image.frombytes("L", (512, 512), page) for page in pages])
    pdf = Pdf()
    for page in pages:
        pdf.scan(page, 512, 512, "/ColorSpace /DeviceGray", (4, 4))
    return pdf.bytes()


@pytest.mark.parametrize("kind", ["pdf", "tif"])
def test_a_remote_document_is_downloaded_about_once(ommat, tiny_model, saved, tmp_path, kind):
    file = saved(f"site/a.{kind}", scans(48, kind))
    with RangeServer(file.parent) as site:
        ommat("embed", f"{site.url}/{file.name}", "--out", tmp_path / "out", "--model", tiny_model("siglip"))
        assert site.bytes_sent < 2.2 * file.stat().st_size


def test_a_renderer_does_not_grow_with_the_pages(ommat, tiny_model, saved, tmp_path):
    flags = ("--out", tmp_path / "out", "--model", tiny_model("siglip"), "--threads", 1)
    ommat("embed", saved("a.pdf", scans(128, "pdf")), *flags, env={"OMMAT_PDF_MEMORY": "24MiB"})
    assert pq.read_table(tmp_path / "out/embeddings.parquet")["error"].null_count == 128
