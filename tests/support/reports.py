"""Opens a report in Chromium. Set OMMAT_SCREENSHOTS to a folder to keep pictures of the pages."""

import contextlib
import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PATIENCE_MS = 60_000


@contextlib.contextmanager
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("no chromium on PATH; install it to test the pages")
    with sync_playwright() as playwright:
        is_root = os.geteuid() == 0  # Chromium's sandbox does not start for root
        yield playwright.chromium.launch(executable_path=program, args=QUIET, chromium_sandbox=not is_root)


@contextlib.contextmanager
def opened(browser, path, width=1200, scheme="light"):
    """Checks at the end that the page threw nothing, broke no policy and asked for nothing else."""
    problems = []
    with browser.new_context(viewport={"width": width, "height": 860}, color_scheme=scheme) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        # Chromium also logs remarks of its own there.
        page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
        page.on("request", lambda sent: sent.url.startswith((path.as_uri(), "data:")) or problems.append(sent.url))
        page.goto(path.as_uri())
        assert not problems, problems
        yield page
    assert not problems, problems


def figure(page, name):
    return page.locator(f'#figures dt:text-is("{name}") + dd').text_content()


def listed(page):
    return page.locator("#rows h3").all_text_contents()


def screenshot(page, name):
    if folder := os.environ.get("OMMAT_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png")
