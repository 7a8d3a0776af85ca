"""The page that both reports share, with the made-up rows of report_tool.cpp."""

import subprocess

import pytest
from playwright.sync_api import expect
from reports import chromium, figure, listed, opened, screenshot

HOSTILE = "</script><!--<script><img src=x onerror=alert(1)>\"'&amp;{{rows}}{{script}}\u2028\u202e" + "w" * 150


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def report(build, tmp_path):
    def write(rows, text=""):
        subprocess.run([build / "report_tool", tmp_path / "report.html", str(rows), text], check=True)
        return tmp_path / "report.html"

    return write


def names(numbers):
    return [f"photos/{number:07}.jpg" for number in numbers]


def test_failed_and_least_certain_items_come_first_and_can_be_filtered(browser, report):
    with opened(browser, report(100)) as page:
        screenshot(page, "label")
        assert (figure(page, "Answered"), figure(page, "Failed")) == ("98", "2")
        assert listed(page)[:5] == names([7, 57, 99, 98, 97])
        assert "For 2 of the answers" in page.locator("#notes").text_content()
        assert page.locator("#rows li").first.locator("img").count() == 0
        size = page.locator("#rows img").first.evaluate("i => i.decode().then(() => [i.naturalWidth, i.naturalHeight])")
        assert size == [640, 320]

        # The Wilson interval of 33 in 98, on an axis that ends at 60%.
        bar = page.get_by_role("button", name="cat: 33.7%, 95% interval 25.1% to 43.5%, 33")
        track, whisker = bar.locator(".track").bounding_box(), bar.locator(".whisker").bounding_box()
        assert 0.6 * (whisker["x"] - track["x"]) / track["width"] == pytest.approx(0.251, abs=0.002)
        assert 0.6 * whisker["width"] / track["width"] == pytest.approx(0.184, abs=0.002)

        bar.click()
        assert listed(page) == names(i for i in range(99, -1, -3) if i != 57)
        page.get_by_label("Search").fill("CAT 000009")
        assert listed(page) == names([99, 96, 93, 90, 9])
        page.get_by_label("Order").select_option("As in the source")
        assert listed(page) == names([9, 90, 93, 96, 99])
        page.get_by_role("button", name="Clear the filters").click()
        page.get_by_role("button", name="low mass").click()
        assert listed(page) == names([8, 58])


def test_the_keyboard_alone_filters_and_turns_pages(browser, report):
    with opened(browser, report(100)) as page:
        for key in ["Tab", "Enter", "Tab", "Tab", "Space"]:
            page.keyboard.press(key)
        assert listed(page) == names([7, 57])
        page.keyboard.press("Space")
        page.get_by_role("button", name="Next").press("Enter")
        assert listed(page)[-1] == names([0])[0] and len(listed(page)) == 40


def test_a_view_has_an_address_and_back_restores_its_filters_with_its_list(browser, report):
    def view():
        return [page.get_by_label(name).input_value() for name in ("Search", "Answer", "Order")], listed(page)

    with opened(browser, report(100)) as page:
        assert page.locator("h1").text_content() == "pets" and "ann" not in page.title()
        whole = view()
        page.get_by_label("Answer").select_option("dog")
        dogs = (["", "dog", ""], names(i for i in range(97, 0, -3) if i != 7))
        page.get_by_label("Search").press_sequentially("0004")
        page.get_by_label("Order").select_option("Most certain first")
        narrow, address = (["0004", "dog", "certain"], names([4, 40, 43, 46, 49])), page.url
        page.locator("#skip").press("Enter")
        assert (view(), page.url) == (narrow, address) and address.endswith("#search=0004&answer=dog&order=certain")

        page.goto("about:blank")
        page.go_back()
        assert view() == narrow
        for wanted in [(["0004", "dog", ""], narrow[1][::-1]), dogs, whole]:
            page.go_back()
            expect(page.locator("#rows h3")).to_have_text(wanted[1])
            assert view() == wanted

        page.get_by_role("button", name="Next").click()
        page.reload()
        assert len(listed(page)) == 40
        page.goto(address.split("#")[0] + "#answer=%3Cb%3E&order=constructor&page=x")
        expect(page.get_by_role("status")).to_have_text("0 of 100 items")
        assert view() == (["", "<b>", ""], [])


@pytest.mark.parametrize(("width", "least"), [(1200, 600), (360, 300)])
def test_the_keyboard_enlarges_a_picture_and_moves_to_the_next(browser, report, width, least):
    with opened(browser, report(100), width=width) as page:
        first, dialog = page.get_by_role("button", name="Enlarge photos/0000099.jpg"), page.get_by_role("dialog")
        first.press("Enter")
        assert dialog.locator("img").bounding_box()["width"] > least
        expect(dialog.locator("img")).to_be_in_viewport(ratio=1)
        screenshot(page, f"enlarged-{width}")
        for key, number in [("ArrowLeft", 99), ("ArrowRight", 98), ("ArrowRight", 97), ("ArrowLeft", 98)]:
            page.keyboard.press(key)
            assert dialog.locator("h3").all_text_contents() == names([number])
        page.keyboard.press("Escape")
        expect(dialog).to_be_hidden()
        expect(first).to_be_focused()


def test_hostile_text_stays_text_on_a_narrow_dark_screen(browser, report):
    with opened(browser, report(10, HOSTILE.encode() + b"\xff"), width=360, scheme="dark") as page:
        screenshot(page, "label-hostile")
        text = HOSTILE + "\ufffd"
        assert page.locator("h1").text_content() == text.rsplit("/")[-1]
        assert listed(page)[0] == names([7])[0] + text
        assert page.locator("#rows .said").all_text_contents()[:2] == ["is cut short" + text, "cat" + text]
        assert page.locator("script").count() == 3
        assert page.locator("img:not([src^='data:image/jpeg'])").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_policy_lets_no_other_script_run(browser, report):
    path = report(1)
    path.write_text(path.read_text().replace("</body>", "<script>window.ran = true</script></body>"))
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(path.as_uri())
        assert listed(page) == names([0])
        assert page.evaluate("window.ran") is None


def test_a_job_without_results_has_a_page(browser, report):
    with opened(browser, report(0)) as page:
        assert page.get_by_role("status").text_content() == "0 of 0 items"


def test_a_long_job_is_counted_in_full_and_listed_up_to_the_cap(browser, report):
    with opened(browser, report(110_000)) as page:
        assert (figure(page, "Answered"), figure(page, "Failed")) == ("107,800", "2,200")
        limits = page.locator("#limits").text_content()
        assert "100,000 of 110,000 items" in limits and "only the 600" in limits
        assert page.evaluate("document.querySelectorAll('*').length") < 3000
        for number, side in [(109_999, 640), (109_960, 192)]:
            page.get_by_label("Search").fill(f"0{number}")
            assert listed(page) == names([number])
            assert page.locator("#rows img").evaluate("i => i.decode().then(() => i.naturalWidth)") == side
        page.get_by_label("Search").fill("/000000")
        assert listed(page) == names([7])
