"""DocTags to Markdown, against what scripts/make_markdown_references.py recorded from docling-core."""

import json
import subprocess

import pytest
from doctags_cases import REFERENCES, SEEDS, digest, generated

RECORDED = json.loads(REFERENCES.read_text())


@pytest.fixture
def convert(build):
    def run(*pages):
        done = subprocess.run(
            [build / "markdown_tool"], input=json.dumps(pages).encode(), capture_output=True, check=True
        )
        return json.loads(done.stdout)

    return run


@pytest.mark.parametrize("name", RECORDED["real"])
def test_real_answers(convert, name):
    page = RECORDED["real"][name]
    assert convert(page["doctags"]) == [[page["markdown"], False]]


def test_generated_pages(convert):
    pages, wanted = [generated(seed) for seed in SEEDS], RECORDED["generated"].split()
    assert wanted.count("fails") < len(pages) / 20
    for page, (markdown, _), recorded in zip(pages, convert(*pages), wanted, strict=True):
        assert recorded in ("fails", digest(markdown)), f"{page!r} gave {markdown!r}"


def test_what_docling_core_cannot_read(convert):
    short_row = "<otsl><fcel>a<fcel>b<nl><fcel>c<ucel><nl><fcel>d<nl></otsl>"
    index = "<document_index><fcel>a<fcel>b<nl><fcel>c<fcel>b<nl><fcel>d<ecel><nl></document_index>"
    table = "| a   | b   |\n|-----|-----|\n| c   | b   |\n| d   |     |"
    assert convert(short_row, index) == [[table, False]] * 2


@pytest.mark.parametrize(
    ("page", "is_lost"),
    [
        ("<page_header>7</page_header><text>p < 0.05 & a_b</text><page_footer>x</page_footer>", False),
        ("<code><_C_>f(x)</code><picture><loc_1><loc_1><loc_9><loc_9><logo></picture>", False),
        ("<text>once</text><text>once", True),
        ("<otsl><fcel>a<nl><fcel>b", True),
        ("<code>#include <stdio.h></code>", True),
        ("<formula>a<b</formula>", True),
        ("<otsl><fcel>p<nl><fcel><0.05<nl></otsl>", True),
        ("<key_value_region><key_0>Name</key_0></key_value_region>", True),
        ("<paragraph>words</paragraph>", True),
    ],
)
def test_lost_text_is_noticed(convert, page, is_lost):
    assert convert(page)[0][1] == is_lost


def test_limits(convert):
    sparse = "<otsl>" + "<ecel>" * 600 + "<nl><ecel>" * 600 + "</otsl>"
    padded = "<otsl><fcel>" + "a" * 20_000 + "<nl><ecel>" * 1000 + "</otsl>"
    long, cells, size = convert("a" * (2**20 + 1), sparse, padded)
    assert "one page at a time" in long
    assert "601 rows by 600 columns" in cells
    assert "over 16.0 MiB" in size
