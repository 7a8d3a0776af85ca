"""Pages through `generate`, the server and Python."""

import base64
import json
import os

import numpy as np
import ommat as package
import pytest
from documents import Pdf, as_pdfium_draws, numbered_pdf, numbered_tiff
from file_servers import RangeServer
from PIL import Image
from servers import Server
from upstreams import ask, text_of, text_part

BOTH = pytest.mark.parametrize("document", [numbered_pdf, numbered_tiff])


def encoded(file):
    return base64.b64encode(file).decode()


def file_part(file, **settings):
    return {"type": "file", "file": {"file_data": encoded(file), "filename": "a.pdf"} | settings}


@BOTH
def test_generate_shows_the_chosen_pages_in_order(ommat, job, saved, document):
    def generate(*flags, code=0):
        return ommat("generate", "--upstream", job.mock.url, *flags, "?", code=code)

    file = saved("a", document(range(11, 17)))
    assert generate("--file", file).stdout == "11 12 13 14 15 16\n"
    assert generate("--image", file, "--pages", "5-, 1,2-2").stdout == "11 12 15 16\n"
    picture = saved("b.tif", numbered_tiff([7]))
    assert generate("--file", file, "--file", picture, "--file", file, "--pages", "6-9").stdout == "16 7 16\n"
    assert generate("--file", picture, "--pages", 1).stdout == "7\n"
    assert "is only for a PDF" in generate("--file", picture, "--pages", 2, code=2).stderr
    assert "has no page 7, since its last is 6" in generate("--file", file, "--pages", "1,7", code=2).stderr


@pytest.mark.parametrize("pages", ["", "0", "1,", "-2", "1-2-3", "1--", "a", "3-2", "65536", "1.5"])
def test_what_is_no_list_of_pages_is_refused(ommat, pages):
    assert "the pages" in ommat("generate", f"--pages={pages or ' '}", "?", code=2).stderr


def test_more_pages_than_a_request_holds_are_refused(ommat, job, saved):
    file = saved("a.pdf", numbered_pdf([0] * 257))
    said = ommat("generate", "--upstream", job.mock.url, "--file", file, "?", code=2).stderr
    assert "its 257 pages" in said and "--pages" in said


def test_to_a_local_model_pages_are_so_many_pictures(ommat, tiny_model, saved, tmp_path):
    def generate(*media):
        flags = ("--model", tiny_model("vision"), "--threads", 1, "--detail", "low", "--max-tokens", 4)
        done = json.loads(ommat("generate", *flags, "--json", "--top-logprobs", 2, *media, "?").stdout)
        return done["choices"], done["usage"]["prompt_tokens"]

    file = Pdf().page("BT /F 9 Tf 4 18 Td (One) Tj ET").page("0 0 9 9 re f", (24, 48)).bytes()
    for page, size in enumerate([(400, 267), (200, 400)], 1):
        Image.fromarray(as_pdfium_draws(file, page, size)).save(tmp_path / f"{page}.png")
    pictures = ("--image", tmp_path / "1.png", "--image", tmp_path / "2.png")
    assert generate("--file", saved("a.pdf", file), *pictures) == generate(*pictures, *pictures)


@BOTH
def test_both_apis_take_documents(front, saved, tmp_path, document):
    def respond(part, **fields):
        reply = front.call("/v1/responses", {"input": [{"role": "user", "content": [part]}]} | fields)
        assert reply.status == 200, reply.body
        return reply.json()["id"], reply.json()["output"][0]["content"][0]["text"]

    file = document([4, 5, 6])
    assert text_of(ask(front, [file_part(file), text_part("?"), file_part(file, pages="2")])) == "4 5 6 5"
    url = "data:application/pdf;base64," + encoded(file)
    assert text_of(ask(front, [{"type": "image_url", "image_url": {"url": url}}])) == "4 5 6"
    first, text = respond({"type": "input_file", "file_data": url, "pages": "3"})
    assert text == "6"
    with RangeServer(saved("site/a", file).parent) as site:
        linked = {"type": "input_file", "file_url": f"{site.url}/a", "pages": "1-2"}
        assert respond(linked, previous_response_id=first)[1] == "4 5"

    for part, words in (
        (file_part(file, pages="4"), "messages[0].content[0]: has no page 4"),
        (file_part(file, pages="x"), "content[0].file.pages"),
        (file_part(file[:-200][:1500]), "truncated"),
    ):
        reply = ask(front, [part])
        assert reply.status == 400 and words in reply.json()["error"]["message"]


def test_a_documents_embedding_is_the_mean_of_its_pages(build, tiny_model, tmp_path):
    def vectors(*files):
        reply = server.call("/v1/embeddings", {"input": ["data:application/pdf;base64," + encoded(f) for f in files]})
        assert reply.status == 200, reply.body
        return np.array([row["embedding"] for row in reply.json()["data"]])

    server = Server(build / "ommat", tmp_path, "--model", tiny_model("vision"), "--embedder", tiny_model("siglip"))
    try:
        first, both, second = vectors(numbered_pdf([1]), numbered_pdf([1, 900]), numbered_pdf([900]))
    finally:
        server.stop()
    assert not np.allclose(first, second)
    assert both == pytest.approx((first + second) / np.linalg.norm(first + second), abs=1e-6)


def test_python_takes_documents_and_pages(job, saved, tmp_path):
    file = saved("a.pdf", numbered_pdf([4, 5, 6]))
    with package.Model(upstream=job.mock.url) as model:
        assert model.generate("?", files=file).text == "4 5 6"
        for pages, text in ((2, "5"), ("2-", "5 6"), (range(1, 3), "4 5"), (np.array([3]), "6")):
            assert model.generate("?", files=file.read_bytes(), pages=pages).text == text
        assert [answer.text for answer in model.generate_batch(["a", "b"], files=file, pages=iter([3]))] == ["6", "6"]
        for pages in (0, [], 1.5, "4"):
            with pytest.raises(package.BadInputError, match="page"):
                model.generate("?", files=file, pages=pages)
    package.label(file, prompt="?", out=job.out, upstream=job.mock.url, pages=[1, 3])
    job.run(file, "--prompt", "?", "--pages", "3,1")
    assert job.answers() == {"a.pdf/1": "4", "a.pdf/3": "6"}


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_has_renderers_of_its_own(tiny_model):
    def embed():
        return package.Embedder(tiny_model("siglip"), threads=1).images([numbered_pdf([1])])

    before = embed()
    if (child := os.fork()) == 0:
        try:
            os._exit(0 if np.array_equal(embed(), before) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert np.array_equal(embed(), before)
