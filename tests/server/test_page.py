"""The page at /, in Chromium. Set OMMAT_SCREENSHOTS to a folder to keep pictures of it."""

import base64
import os
import re
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect
from reports import chromium
from servers import PATIENCE, wait_for
from upstreams import MockUpstream, answer, ask, chunk, frames, picture_part, png, text_of, text_part

PHONE = {"width": 360, "height": 640}
KEYS = '[[keys]]\nname = "a"\nkey = "sk-page"\n'
SEND_FILE = """([kind, name, encoded]) => {
  const data = new DataTransfer();
  data.items.add(new File([Uint8Array.from(atob(encoded), c => c.charCodeAt(0))], name, {type: "image/png"}));
  document.body.dispatchEvent(kind === "drop" ? new DragEvent(kind, {dataTransfer: data, bubbles: true})
                                              : new ClipboardEvent(kind, {clipboardData: data, bubbles: true}));
}"""

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser):
    """Opens a server's page, and checks at the end that it threw nothing and asked nobody else."""
    problems = []
    with browser.new_context(viewport={"width": 1200, "height": 860}) as context:
        context.set_default_timeout(PATIENCE * 1000)

        def open_page(server):
            page = context.new_page()
            page.on("pageerror", lambda error: problems.append(error))
            page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
            page.on("request", lambda sent: sent.url.startswith(server.url) or problems.append(sent.url))
            page.goto(server.url)
            return page

        yield open_page
    assert problems == []


@pytest.fixture(scope="module")
def mock():
    with MockUpstream() as upstream:
        yield upstream


@pytest.fixture(scope="module")
def scripted(start_server, mock):
    """A server whose answers the test writes."""
    server = start_server("--upstream", mock.url, model=None)
    yield server
    server.stop()


def figure(page, name):
    return page.locator(f'dt:text-is("{name}") + dd')


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def screenshot(page, name):
    if folder := os.environ.get("OMMAT_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png", full_page=True)


def test_a_picture_and_a_question_give_the_apis_answer_and_its_figures(visit, start_server, root):
    server = start_server(config="[server]\ndefault_max_tokens = 24")
    page = visit(server)
    with page.expect_file_chooser() as chooser:
        press(page, "Choose a picture")
    chooser.value.set_files(root / "docs" / "example.png")
    expect(page.get_by_alt_text("The chosen picture")).to_be_visible()
    page.get_by_label("Detail").select_option("low")
    page.get_by_role("textbox", name="Question").fill("What is it?")
    press(page, "Ask")
    expect(page.get_by_role("status")).to_have_text(re.compile("Done|Cut off"))

    content = [picture_part((root / "docs" / "example.png").read_bytes(), "low"), text_part("What is it?")]
    reply = ask(server, content, model=page.locator("#model").text_content(), temperature=0)
    assert page.locator("#answer").text_content() == text_of(reply)
    usage = reply.json()["usage"]
    expect(figure(page, "Prompt tokens")).to_have_text(str(usage["prompt_tokens"]))
    expect(figure(page, "Answer tokens")).to_have_text(str(usage["completion_tokens"]))
    metrics = server.metrics()
    hits = metrics["ommat_prefix_cache_hit_tokens_total"] / metrics["ommat_prefix_cache_asked_tokens_total"]
    assert hits > 0
    expect(figure(page, "Prefix cache hits")).to_have_text(f"{int(100 * hits + 0.5)}%")
    screenshot(page, "wide-light")

    page.set_viewport_size({"width": 320, "height": 700})
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    screenshot(page, "narrow-dark")


def send_file(page, way, name, data):
    page.evaluate(SEND_FILE, [way, name, base64.b64encode(data).decode()])


def say(page, words):
    page.get_by_role("textbox", name="Question").fill(words)
    page.keyboard.press("Enter")


@pytest.mark.parametrize("way", ["drop", "paste"])
def test_pictures_can_be_dropped_or_pasted_and_removed(visit, scripted, mock, way):
    mock.reset()
    page = visit(scripted)
    for number in range(3):
        send_file(page, way, f"<b>{number}.png", png(number))
    page.locator("figure", has_text="<b>1.png").get_by_role("button", name="Remove").click()
    page.keyboard.type("Which?")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Done")
    (call,) = mock.calls
    assert call.body["messages"][0]["content"] == [picture_part(png(0)), picture_part(png(2)), text_part("Which?")]


def test_a_follow_up_carries_the_turns_before_it_until_a_new_conversation(visit, scripted, mock):
    mock.reset()
    mock.script = lambda call: call.stream(*frames(answer(f"Answer {len(mock.calls)}")))
    page = visit(scripted)
    for number, has_picture in enumerate([True, False, True], 1):
        if has_picture:
            send_file(page, "drop", f"{number}.png", png(number))
        say(page, f"Question {number}")
        expect(page.locator("#answer")).to_have_text(f"Answer {number}")
        expect(page.get_by_role("status")).to_contain_text("Done")
    assert [(message["role"], message["content"]) for message in mock.calls[2].body["messages"]] == [
        ("user", [picture_part(png(1)), text_part("Question 1")]),
        ("assistant", "Answer 1"),
        ("user", "Question 2"),
        ("assistant", "Answer 2"),
        ("user", [picture_part(png(3)), text_part("Question 3")]),
    ]
    expect(page.get_by_role("article")).to_have_text(
        ["1.pngQuestion 1Answer 1", "Question 2Answer 2", "3.pngQuestion 3Answer 3"]
    )
    screenshot(page, "conversation")

    press(page, "New conversation")
    say(page, "Anew")
    expect(page.get_by_role("article")).to_have_text(["AnewAnswer 4"])
    assert mock.calls[3].body["messages"] == [{"role": "user", "content": "Anew"}]


def test_a_long_answer_is_followed_and_outlasts_enter_and_a_new_picture(visit, scripted, mock):
    lines = [chunk({"content": f"line {number}\n"}) for number in range(80)]
    mock.script = lambda call: call.stream(*frames(lines), end="open")
    page = visit(scripted)
    page.set_viewport_size(PHONE)
    page.get_by_role("button", name="Ask").focus()
    for _ in range(2):
        page.keyboard.press("Enter")
    expect(page.locator("#answer")).to_contain_text("line 79")
    send_file(page, "drop", "next.png", png(0))
    page.keyboard.press("Enter")
    distance = "box => box.scrollHeight - box.scrollTop - box.clientHeight"
    wait_for(lambda: page.get_by_role("log").evaluate(distance) < 2)
    expect(page.get_by_role("status")).to_have_text("Answering…")
    expect(page.get_by_role("article")).to_have_count(1)
    expect(page.get_by_role("article").get_by_text("next.png")).to_have_count(0)
    screenshot(page, "phone-streaming")

    page.get_by_role("log").evaluate("box => { box.scrollTop = 0; }")  # a reader who scrolls up is left there
    press(page, "Remove")
    page.keyboard.press("Escape")
    expect(page.get_by_role("status")).to_have_text("Stopped")
    assert page.get_by_role("log").evaluate("box => box.scrollTop") == 0


def test_a_new_conversation_ends_the_answer_of_the_old_one(visit, scripted, mock):
    closed = threading.Event()
    mock.script = lambda call: (call.stream(*frames(answer("old")[:2]), end="open"), closed.set())
    page = visit(scripted)
    press(page, "Ask")
    expect(page.locator("#answer")).to_have_text("old")
    press(page, "New conversation")
    assert closed.wait(PATIENCE)
    expect(page.get_by_role("article")).to_have_count(0)
    expect(page.get_by_role("textbox", name="Question")).to_have_value("")


def test_pictures_are_held_to_what_fits_the_servers_limit_in_base64(visit, start_server, mock):
    mock.reset()
    page = visit(start_server("--upstream", mock.url, model=None, config='[server]\nmax_body_size = "64KiB"'))
    send_file(page, "drop", "large.png", png(0).ljust(50 << 10, b"\0"))
    expect(page.get_by_role("alert")).to_contain_text("large.png is too large: this server takes 42 KiB")
    send_file(page, "drop", "fits.png", png(0).ljust(42 << 10, b"\0"))
    press(page, "Ask")
    expect(page.locator("#answer")).to_have_text("ok")
    send_file(page, "drop", "more.png", png(1))
    expect(page.get_by_role("alert")).to_contain_text("start a new conversation")


def test_the_answer_streams_as_text_and_can_be_stopped(visit, scripted, mock):
    markup, closed = "<img src=x onerror=alert(1)> <b>é</b>", threading.Event()
    mock.script = lambda call: (call.stream(*frames(answer(markup)[:2]), end="open"), closed.set())
    page = visit(scripted)
    press(page, "Ask")
    expect(page.locator("#answer")).to_have_text(markup)
    expect(page.locator("#answer *")).to_have_count(0)
    expect(figure(page, "Running")).to_have_text("1")
    press(page, "Stop")
    expect(page.get_by_role("status")).to_have_text("Stopped")
    assert closed.wait(PATIENCE)
    expect(figure(page, "Running")).to_have_text("0")
    expect(page.get_by_role("textbox", name="Question")).to_be_focused()


def test_errors_are_shown_before_and_during_an_answer(visit, scripted, mock):
    mock.script = lambda call: call.stream(*frames([chunk({"content": "So far"}), {"error": {"message": "<i>hot"}}]))
    page = visit(scripted)
    press(page, "Ask")
    expect(page.get_by_role("alert")).to_contain_text("<i>hot")
    expect(page.locator("#answer")).to_have_text("So far")
    page.emulate_media(color_scheme="dark")
    screenshot(page, "error-dark")

    page.set_viewport_size(PHONE)
    page.locator("#file").set_input_files({"name": "a.png", "mimeType": "image/png", "buffer": png(0)[:200]})
    say(page, "And this?")
    expect(page.get_by_role("alert")).to_have_text(re.compile(r"^a\.png: the PNG file is truncated"))
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("textbox", name="Question")).to_have_value("And this?")
    expect(page.get_by_role("article")).to_have_text([re.compile("So farFailed$")])
    screenshot(page, "phone-error")
    expect(figure(page, "Refusals")).to_have_text("1")


def test_a_key_is_asked_for_and_a_server_that_is_gone_is_noticed(visit, start_server, mock):
    mock.reset()
    server = start_server("--upstream", mock.url, model=None, config=KEYS + "[server]\nmetrics_need_key = true")
    page = visit(server)
    expect(page.locator("#liveness")).to_contain_text("An API key is needed")
    press(page, "Ask")
    expect(page.get_by_role("alert")).to_contain_text("needs an API key")
    page.keyboard.type("sk-page")
    page.keyboard.press("Enter")
    expect(page.locator("#answer")).to_have_text("ok")
    expect(page.get_by_role("alert")).to_be_hidden()
    expect(figure(page, "Running")).to_have_text("0")

    server.stop()
    expect(figure(page, "Running")).to_have_text("–")
    say(page, "Hello?")
    expect(page.get_by_role("alert")).to_contain_text("Is it still running?")
