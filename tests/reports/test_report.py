"""The page that both reports share, with the made-up rows of report_tool.cpp."""

import subprocess

import pytest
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
        assert size == [192, 96]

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


def test_hostile_text_stays_text_on_a_narrow_dark_screen(browser, report):
    with opened(browser, report(10, HOSTILE.encode() + b"\xff"), width=360, scheme="dark") as page:
        screenshot(page, "label-hostile")
        text = HOSTILE + "\ufffd"
        assert page.locator("h1").text_content() == "pets" + text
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
        page.get_by_label("Search").fill("0109999")
        assert listed(page) == names([109_999])
        page.get_by_label("Search").fill("/000000")
        assert listed(page) == names([7])
