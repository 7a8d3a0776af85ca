"""The review page, in Chromium. Set OMMAT_SCREENSHOTS to a folder to keep pictures of it."""

import contextlib
import os
import re
from pathlib import Path

import numpy as np
import pytest
from labelling import number_of, say
from PIL import Image
from playwright.sync_api import expect
from reports import chromium
from reviewing import CHOICES, name, say_choice, tinted, truth, write_tinted
from servers import PATIENCE
from videos import write_video

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, job, request):
    """Opens a view of the job's page, and checks at the end that it threw nothing and asked nobody else."""

    @contextlib.contextmanager
    def open_page(view, *flags, **device):
        problems = []
        with job.serving(*flags) as server, browser.new_context(**device) as context:
            context.set_default_timeout(PATIENCE * 1000)
            page = context.new_page()
            page.on("pageerror", lambda error: problems.append(error))
            page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
            page.on("request", lambda sent: sent.url.startswith(server.url) or problems.append(sent.url))
            page.goto(f"{server.url}/#view={view}")
            expect(page.locator("#grid")).to_have_attribute("aria-busy", "false")
            yield page, server
            if folder := os.environ.get("OMMAT_SCREENSHOTS"):
                page.screenshot(path=Path(folder) / f"review-{request.node.name}.png")
        assert problems == []

    return open_page


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def answers(page):
    return page.locator(".tile .text")


def test_the_keyboard_confirms_corrects_selects_and_undoes(job, visit):
    job.label(12)
    with visit("all") as (page, _):
        press(page, "Enter", "2", "Shift+ArrowRight", "Shift+ArrowRight", "3")
        expect(page.locator("#checked")).to_have_text("5 of 12 checked")
        expect(answers(page)).to_contain_text(["red", "blue", "green", "green", "green"])
        expect(page.locator(".tile.checked")).to_have_count(5)
        press(page, "z")
        expect(page.locator(".tile.checked")).to_have_count(2)
        expect(page.locator(".tile.cursor")).to_have_attribute("aria-label", f"{name(2)}: green")

        press(page, "ArrowRight", "ArrowRight", "Space")
        expect(page.locator(".stage img")).to_have_attribute("src", re.compile("position=4&size=large"))
        press(page, "2")
        expect(page.locator(".about")).to_contain_text(name(5))
        press(page, "Escape", "Home", "Delete")
        expect(page.locator(".tile").first).to_have_attribute("aria-label", f"{name(0)}: red")

        page.locator("#answers a", has_text="blue").click()
        expect(page.locator(".tile")).to_have_count(2)
        page.go_back()
        expect(page.locator(".tile")).to_have_count(12)
        press(page, "/", "0", "1", "1", "Enter")
        expect(page.locator(".tile")).to_have_count(1)
        expect(page.locator("#saved")).to_have_text("✓ Saved")
    job.review("--summary")
    assert job.checks() == {name(1): "blue", name(4): "blue"}


def test_a_check_is_not_shown_as_saved_before_it_is(job, visit):
    job.label(2)
    with visit("all") as (page, _):
        held = []
        page.route("**/api/checks*", lambda route: held.append(route))
        # A poll that is in flight as routing starts may be lost, and a check would wait behind it.
        page.reload()
        expect(page.locator("#grid")).to_have_attribute("aria-busy", "false")
        with page.expect_request("**/api/checks*"):
            press(page, "2")
        expect(page.locator("#saved")).to_have_text("Saving…")
        assert page.locator(".tile.checked").count() == 0
        while not held:
            page.evaluate("0")
        held[0].abort()
        expect(page.locator("#saved")).to_have_text("Not saved")
        expect(answers(page)).to_have_text(["red", "red"])


def test_checks_teach_the_other_tiles_but_not_the_one_in_hand(job, visit, tiny_model):
    job.label(24)
    with visit("all", "--embedder", tiny_model("siglip")) as (page, server):
        expect(page.locator("#phrase")).to_have_attribute("placeholder", re.compile("Describe"))
        page.locator(".tile .caption").nth(19).click()
        server.ask("/api/checks", [[number, truth(number)] for number in range(15)])
        expect(answers(page)).to_have_text(["red" if number == 19 else truth(number) for number in range(24)])
        press(page, "ArrowRight")
        expect(answers(page).nth(19)).to_have_text("blue")


def test_an_audit_goes_batch_by_batch_on_a_phone(job, visit):
    job.label(30)
    with visit("audit", **PHONE) as (page, _):
        expect(page.locator(".tile")).to_have_count(24)
        page.locator(".picture").first.tap()
        page.locator("#choices button", has_text="blue").tap()
        page.locator("#close").tap()
        page.locator("#confirm-rest").tap()
        expect(page.locator(".tile")).to_have_count(6)
        expect(page.locator(".estimate")).to_have_text(
            "89\N{EN DASH}100% right"
        )  # 24 known, and 47% or more of the other 6
        assert (
            page.evaluate("Math.max(...['html', '#scroller'].map(s => document.querySelector(s).scrollWidth))") <= 360
        )
        for control in ("#confirm", "#undo", "#choices button >> nth=2"):
            expect(page.locator(control)).to_be_in_viewport(ratio=1)


def test_free_text_is_edited_and_stays_text(job, visit):
    markup = "<img src=x onerror=alert(1)>"
    job.mock.script = lambda call: say(call, markup)
    write_tinted(job.photos / f"{markup}.png", 0)
    job.run(job.photos, "--prompt", markup)
    with visit("all") as (page, _):
        expect(page.locator("#question, .tile .text")).to_have_text([markup] * 2)
        press(page, "e")
        page.keyboard.type("zebra <b>")
        press(page, "Enter")
        expect(page.locator(".tile.checked .text")).to_have_text("zebra <b>")


def test_the_question_is_that_of_the_item_in_hand(job, visit):
    write_tinted(job.photos / "a.png", 0)
    (job.photos / "rows.csv").write_text("image,colour\na.png,red\nabsent.png,blue\n")
    job.run(job.photos / "rows.csv", "--prompt", "Is it {colour}?", code=1)
    with visit("all") as (page, _):
        expect(page.locator("#question")).to_have_text("Is it red?")
        press(page, "ArrowRight", "Space")
        expect(page.locator("#question")).to_have_text("Is it blue?")
        expect(page.locator(".about .problem")).to_contain_text("absent.png")


def test_a_video_has_a_timeline(job, visit, tmp_path):
    clip = write_video(tmp_path / "clip.mp4", [tinted(number, "green") for number in range(20)], fps=1)
    job.mock.script = lambda call: say_choice(call, "blue" if 12 <= (number_of(call) or 0) < 16 else "red", 0.9)
    job.run(clip, "--every", 1, "--choices", ",".join(CHOICES))
    with visit("timeline") as (page, _):
        expect(page.locator(".run")).to_have_text(["red", "blue", "red"])
        page.locator(".run").nth(1).click()
        expect(page.locator(".tile.cursor .name")).to_have_text("0:12")
        press(page, "]", "2")
        expect(page.locator(".run").nth(1)).to_have_attribute("title", "blue, 0:12 to 0:17")


def test_embeddings_bring_duplicates_together_and_find_by_a_phrase(job, visit, tiny_model):
    job.photos.mkdir()
    for seed, item in [(1, "a"), (2, "b"), (3, "c"), (1, "d")]:
        blocks = np.random.default_rng(seed).integers(0, 256, (8, 12, 3), dtype=np.uint8)
        Image.fromarray(blocks).resize((96, 64)).save(job.photos / f"{item}.png")
    job.label()
    with visit("duplicates", "--embedder", tiny_model("siglip")) as (page, _):
        expect(page.locator(".group .name")).to_have_text(["a.png", "d.png"])
        press(page, "Shift+X", "2")
        expect(page.locator(".tile.checked .text")).to_have_text(["blue", "blue"])
        press(page, "/")
        page.keyboard.type("c.png")
        press(page, "Enter")
        expect(page.locator("#view-hint")).to_have_text("4 items, the nearest first")
        expect(page.locator(".tile").first).to_have_attribute("title", "c.png")
