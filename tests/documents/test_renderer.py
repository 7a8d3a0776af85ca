"""What a PDF cannot do to the process that asked for its pages."""

import os
import random
import re
import shutil
import signal
import subprocess
import zlib
from pathlib import Path

import pytest
from documents import Pdf, endless_pdf, numbered_pdf, stream
from labelling import number_of, read_numbers
from servers import PATIENCE, wait_for


def status_of(process):
    return dict(line.split(":\t", 1) for line in Path(f"/proc/{process}/status").read_text().splitlines())


def renderers_of(parent):
    found = []
    for entry in filter(str.isdigit, os.listdir("/proc")):
        try:
            status = status_of(entry)
        except (OSError, ValueError):
            continue
        if status["Name"] == "ommat-pdf" and status["PPid"] == str(parent) and status["Seccomp"] == "2":
            found.append(int(entry))
    return found


def has_ended(process):
    try:
        return status_of(process)["State"].startswith("Z")
    except OSError:
        return True


def is_drawing(process):
    """It has had a tenth of a second of CPU time."""
    try:
        return int(Path(f"/proc/{process}/stat").read_text().split()[13]) >= 10
    except OSError:
        return False


def errors(job):
    return dict(zip(job.column("id"), job.column("error"), strict=True))


def test_a_locked_file_gets_an_error_row(job, samples):
    job.run(samples / "pdf/libreoffice-writer-password.pdf", code=1)
    assert "is locked with a password" in errors(job)["libreoffice-writer-password.pdf"]


def test_damaged_files_get_error_rows_and_the_rest_go_on(job, saved):
    whole = numbered_pdf([1, 2])
    form = Pdf().page("")
    broken = {
        "cut.pdf": (whole[: len(whole) * 3 // 4], "truncated"),
        "empty.pdf": (b"", "the file is empty"),
        "form.pdf": (form.bytes(f"/NeedsRendering true /AcroForm << /XFA {form.add(stream('<a/>'))} >>"), "XFA form"),
        "junk.pdf": (b"%PDF-1.4\nnothing\n%%EOF\n", "is damaged"),
        "none.pdf": (Pdf().bytes(), "has no pages"),
        "page.pdf": (b"<html>Sign in</html>", "an HTML page"),
        "zeros.pdf": (whole[:-300] + bytes(300), "truncated"),
    }
    for name, (content, _) in broken.items():
        saved(f"in/{name}", content)
    saved("in/lost.pdf", whole.replace(b"/Kids [5 0 R", b"/Kids [0 0 R"))
    saved("in/blank.pdf", Pdf().page("").bytes())
    folder = saved("in/shifted.pdf", whole.replace(b"%PDF-1.7\n", b"%PDF-1.7\n% more\n")).parent
    said = job.run(folder, "--in-flight", 1, code=1).stderr
    for name, (_, words) in broken.items():
        assert errors(job)[name].startswith(name) and words in errors(job)[name]
    assert "lost.pdf/1: the PDF file is damaged" in errors(job)["lost.pdf/1"]
    assert [job.answers()[id] for id in ("lost.pdf/2", "shifted.pdf/1", "shifted.pdf/2")] == ["2", "1", "2"]
    assert re.search(r"were repaired.*2 items, such as 'shifted.pdf/1'", said)
    assert re.search(r"came out blank.*1 item: 'blank.pdf/1'", said)


def test_a_hole_of_zeros_fails_the_pages_that_it_touches(job, saved):
    side = 1000
    grey = "/ColorSpace /DeviceGray"
    pdf = Pdf().scan(zlib.compress(bytes(side * side)), side, side, f"{grey} /Filter /FlateDecode")
    pdf.scan(bytes(100 * 100), 100, 100, grey)
    noise = [zlib.compress(random.Random(seed).randbytes(100 * 100)) for seed in range(2)]
    for samples in noise:
        pdf.scan(samples, 100, 100, f"{grey} /Filter /FlateDecode")
    file = bytearray(pdf.bytes())
    for start in (file.index(noise[0]) + 3000, file.index(b"12 0 obj")):
        file[start : start + 2048] = bytes(2048)
    job.run(saved("a.pdf", file), code=1)
    assert [error and "only zeros" in error for error in job.column("error")] == [None, None, True, True]


def test_the_sandbox_leaves_only_some_memory(build, saved):
    done = subprocess.run([build / "sandbox_probe", saved("mine", b"text")], capture_output=True, text=True, check=True)
    assert done.stdout == "some memory\n"


def test_a_page_that_never_ends_gets_an_error_row(job, saved):
    job.run(saved("slow.pdf", endless_pdf()), "--pages", 2, env={"OMMAT_PDF_TIMEOUT": "500ms"}, code=1)
    assert "takes over the limit of 0.5 s" in job.column("error")[0]


def test_a_page_that_wants_too_much_memory_is_not_shown_without_its_picture(job, saved):
    side = 6000
    pdf = Pdf().scan(zlib.compress(bytes(side * side), 1), side, side, "/ColorSpace /DeviceGray /Filter /FlateDecode")
    file = saved("large.pdf", pdf.page("0 0 9 9 re f").bytes())
    job.run(file, env={"OMMAT_PDF_MEMORY": "24MiB"}, code=1)
    assert "limit of 24.0 MiB of memory" in errors(job)["large.pdf/1"] and errors(job)["large.pdf/2"] is None


def test_a_page_goes_through_the_memory_budget(job, saved):
    job.run(saved("a.pdf", Pdf().page("", (612, 792)).page("").bytes()), "--media-memory", "16MiB", code=1)
    assert "budget_exceeded" in errors(job)["a.pdf/1"] and errors(job)["a.pdf/2"] is None


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_busy_renderer_is_confined_and_ends_with_its_parent(job, saved, how):
    with job.running(saved("slow.pdf", endless_pdf()), "--pages", 2) as process:
        wait_for(lambda: any(map(is_drawing, renderers_of(process.pid))))
        (renderer,) = renderers_of(process.pid)
        assert status_of(renderer)["NoNewPrivs"] == "1"
        assert re.search(rf"Max data size +{2**30} +{2**30}", Path(f"/proc/{renderer}/limits").read_text())
        process.send_signal(how)
        assert process.wait(PATIENCE) == (130 if how == signal.SIGINT else -how)
        wait_for(lambda: has_ended(renderer))


def test_a_renderer_that_is_killed_is_replaced(job, saved):
    running = []

    def kill_renderer(call):
        wait_for(lambda: running)
        for renderer in renderers_of(running[0].pid) if number_of(call) == 1 else []:
            os.kill(renderer, signal.SIGKILL)
            running.append(renderer)
        read_numbers(call)

    job.mock.script = kill_renderer
    with job.running(saved("a.pdf", numbered_pdf([1, 2])), "--in-flight", 1) as process:
        running.append(process)
        assert process.wait(PATIENCE) == 0
    assert len(running) == 2 and job.column("answer") == ["1", "2"]


def test_a_missing_part_halts_the_job_and_says_what_to_install(job, saved, tmp_path):
    file = saved("a.pdf", numbered_pdf([1]))
    assert "which is no file" in job.run(file, env={"OMMAT_PDFIUM": "absent.so"}, code=1).stderr
    assert "cannot be loaded as PDFium" in job.run(file, env={"OMMAT_PDFIUM": str(file)}, code=1).stderr
    assert "OMMAT_PDF_TIMEOUT is '5'" in job.run(file, env={"OMMAT_PDF_TIMEOUT": "5"}, code=1).stderr

    built, programs = job.program.parent, tmp_path / "prefix/bin"
    programs.mkdir(parents=True)
    job.program = shutil.copy(job.program, programs)
    assert "ommat-pdf: is missing" in job.run(file, code=1).stderr
    shutil.copy(built / "ommat-pdf", programs)
    assert "pip install pypdfium2" in job.run(file, code=1).stderr
    saved("prefix/lib/python3.13/site-packages/pypdfium2_raw/libpdfium.so", (built / "libpdfium.so").read_bytes())
    job.run(file)
    assert job.answers() == {"a.pdf/1": "1"}
