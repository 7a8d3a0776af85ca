"""--markdown in generate and label, and Docling's requests to the server."""

import base64
import json

import pytest
from documents import numbered_pdf, numbered_tiff
from labelling import Job, number_of, question_of, say, write_picture
from scripted_models import PAGE, write_scripted_model
from servers import Server
from upstreams import chunk, frames, png

DOCLING = "ibm-granite/granite-docling-258M"
BLANK, LOOPS, CUT, REFUSED = 20, 21, 22, 23


def read_page(call):
    """As vLLM, which drops the tags unless it is asked not to."""
    number = number_of(call)
    if number == REFUSED:
        return call.refuse(400, "unreadable")
    if call.body.get("skip_special_tokens") is not False:
        return say(call, f"<loc_1><loc_1><loc_9><loc_9>{number}")
    page = f"<doctag><title>{number}</title>"
    if number not in (LOOPS, CUT):
        return say(call, "<doctag></doctag>" if number == BLANK else page + "</doctag>")
    marks = {"ommat_finish_reason": "repetition"} if number == LOOPS else {}
    call.stream(*frames([chunk({"content": page + "<text>and so"}), chunk(finish="length", **marks), "[DONE]"]))


class MarkdownJob(Job):
    def command(self, source, *flags):
        return [
            self.program,
            "label",
            source,
            "--markdown",
            "--upstream",
            self.mock.url,
            "--out",
            self.out,
            *map(str, flags),
        ]

    def files(self):
        folder = self.out / "markdown"
        return {str(file.relative_to(folder)): file.read_text() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def job(build, tmp_path):
    job = MarkdownJob(build / "ommat", tmp_path / "out")
    with job.mock:
        job.mock.script = read_page
        yield job


@pytest.fixture
def pdf(tmp_path):
    def write(name, *numbers):
        file = tmp_path / "in" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(numbered_pdf(numbers))
        return file

    return write


@pytest.fixture
def generate(ommat, job):
    return lambda *flags, **options: ommat("generate", "--markdown", "--upstream", job.mock.url, *flags, **options)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Where a scripted model has the default one's name."""
    folder = tmp_path_factory.mktemp("home")
    write_scripted_model(folder / DOCLING)
    write_picture(folder / "scans/page.png", 0)
    return folder


def test_it_needs_no_prompt_and_no_model(ommat, home, tmp_path):
    local = {"cwd": home, "env": {"HF_HUB_OFFLINE": "1"}}
    assert ommat("generate", "--markdown", "--image", "scans/page.png", **local).stdout == "# Hi\n\nyou\n"
    assert "1 Markdown file in" in ommat("label", "scans", "--markdown", "--out", tmp_path, **local).stdout
    assert (tmp_path / "markdown/page.md").read_text() == "# Hi\n\nyou\n"


def test_generate_asks_about_each_page_and_prints_them_in_order(generate, job, pdf, tmp_path):
    report, scan = pdf("a.pdf", 1, 2, BLANK, 4, 5, 6), write_picture(tmp_path / "b.png", 7)
    done = generate("--file", report, "--image", scan)
    assert done.stdout == "# 1\n\n# 2\n\n# 4\n\n# 5\n\n# 6\n\n# 7\n"
    assert "a.pdf/3: pages gave no Markdown" in done.stderr
    assert {question_of(call) for call in job.mock.calls} == {"Convert this page to docling."}
    assert all(call.body.get("max_tokens", 8192) == 8192 for call in job.mock.calls)

    completion = json.loads(generate("--file", report, "--pages", "2,5", "--json", "Read it.").stdout)
    assert completion["choices"][0]["message"]["content"] == "# 2\n\n# 5"
    assert completion["usage"]["completion_tokens"] == 2 * 7
    assert question_of(job.mock.calls[-1]) == "Read it."


def test_generate_names_the_pages_that_are_not_whole(generate, pdf):
    done = generate("--file", pdf("a.pdf", LOOPS, CUT, REFUSED, 4), code=2)
    assert done.stdout == f"# {LOOPS}\n\n# {CUT}\n"
    for said in ["1: the answer was stopped", "2: the answer was cut", "2: text in the DocTags is missing", "3: "]:
        assert f"a.pdf/{said}" in done.stderr


@pytest.mark.parametrize(
    ("answer", "advice"), [("A page.", "use a document model"), ("<loc_1><loc_2>8.983,879", "keep special tokens")]
)
def test_an_answer_without_structure_is_an_error(generate, job, pdf, answer, advice):
    job.mock.script = lambda call: say(call, answer)
    report = pdf("a.pdf", 1)
    done = generate("--file", report, code=2)
    assert done.stdout == "" and advice in done.stderr
    job.run(report, code=1)
    assert advice in job.column("error")[0] and job.files() == {}


def test_tags_that_an_upstream_drops_are_noticed_without_it_too(ommat, job, pdf):
    report, upstream = pdf("a.pdf", 1), ["--upstream", job.mock.url]
    assert "without the tags" in ommat("generate", "--file", report, *upstream, "Read it.").stderr
    assert "without the tags" in ommat("label", report, *upstream, "--prompt", "Read it.", "--out", job.out).stderr


def test_what_cannot_go_with_it(generate, job, pdf):
    report = pdf("a.pdf", 1)
    assert "nothing to convert" in generate(code=2).stderr
    assert "--choices" in generate("--file", report, "--choices", "a,b", code=2).stderr
    assert "--choices" in job.run(report, "--choices", "a,b", code=2).stderr
    assert "takes one" in job.run(report, "--prompt", "a", "--prompt", "b", code=2).stderr


def test_a_job_leaves_a_file_for_each_document(job, pdf):
    folder = pdf("a.pdf", 1, BLANK, 3).parent
    (folder / "a.tiff").write_bytes(numbered_tiff([4, 5]))
    write_picture(folder / "2024/scan.png", 6)
    pdf("a.md/b: c.pdf", 7)
    pdf("damaged.pdf", LOOPS, REFUSED, CUT)
    (folder / "broken.pdf").write_bytes(b"%PDF-1.7\n")
    done = job.run(folder, code=1)
    assert job.files() == {
        "a.md": "# 1\n\n# 3\n",
        "a.tiff.md": "# 4\n\n# 5\n",
        "2024/scan.md": "# 6\n",
        "a.md_/b_ c.md": "# 7\n",
        "damaged.md": f"# {LOOPS}\n\n<!-- page 1 was stopped in a loop -->\n\n"
        f"<!-- page 2 is missing: see its error in labels.parquet -->\n\n# {CUT}\n\n<!-- page 3 was cut short -->\n",
    }
    assert "5 Markdown files" in done.stdout and "missing or misplaced" in done.stderr
    row = next(row for row in job.table().to_pylist() if row["id"] == "a.pdf/3")
    assert (row["answer"], row["doctags"]) == ("# 3", "<doctag><title>3</title></doctag>")


def test_ids_stay_inside_the_folder(job, pdf, tmp_path):
    pdf("a.pdf", 1)
    (tmp_path / "in/list.csv").write_text(f"image\n../in/../in/a.pdf\n{pdf('b.pdf', 2)}\n")
    job.run(tmp_path / "in/list.csv")
    assert job.files() == {"__/in/__/in/a.md": "# 1\n", f"{tmp_path.relative_to('/')}/in/b.md": "# 2\n"}


def test_an_unfinished_document_has_no_file_until_the_job_goes_on(job, pdf):
    pdf("a.pdf", 1)
    folder = pdf("b.pdf", 2, 3, 4).parent
    with job.stalled_at(3, folder) as process:
        process.terminate()
        process.wait()
    assert job.files() == {"a.md": "# 1\n"}
    job.asked()
    job.run(folder)
    assert job.asked() == {3: 1, 4: 1}
    assert job.files() == {"a.md": "# 1\n", "b.md": "# 2\n\n# 3\n\n# 4\n"}


def test_the_answers_of_a_job_are_all_markdown_or_none(ommat, job, pdf):
    report = pdf("a.pdf", 1)
    job.run(report)
    flags = ["--prompt", "Convert this page to docling.", "--max-tokens", 8192, "--upstream", job.mock.url]
    assert "--markdown was 'on'" in ommat("label", report, *flags, "--out", job.out, code=2).stderr


def test_a_correction_reaches_the_file(ommat, job, pdf, tmp_path):
    job.run(pdf("a.pdf", 1, CUT).parent)
    (tmp_path / "fixes.csv").write_text("id,answer\na.pdf/2,Mended\n")
    ommat("review", job.out, "--corrections", tmp_path / "fixes.csv")
    assert job.files() == {"a.md": "# 1\n\nMended\n"}


def test_the_requests_of_doclings_client(build, home, tmp_path):
    """As Docling 2.155 sends them for its preset `granite_docling`, and for GRANITEDOCLING_VLLM_API."""
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + base64.b64encode(png(0)).decode()}}
    messages = [{"role": "user", "content": [picture, {"type": "text", "text": "Convert this page to docling."}]}]
    server = Server(build / "ommat", tmp_path, "--model", home / DOCLING, "--threads", 1)
    try:
        for fields, text in [
            ({"max_tokens": 8192, "stop": ["</doctag>", "<|end_of_text|>"]}, PAGE.removesuffix("</doctag>")),
            ({"max_tokens": 4096, "skip_special_tokens": True}, PAGE),
        ]:
            body = {"messages": messages, "model": str(home / DOCLING), "temperature": 0.0} | fields
            reply = server.call("/v1/chat/completions", body)
            assert reply.status == 200, reply.body
            [choice] = reply.json()["choices"]
            assert (choice["message"]["content"], choice["finish_reason"]) == (text, "stop")
    finally:
        server.stop()
