"""Runs the tests in js/, which use OpenAI's JavaScript client and Vercel's AI SDK."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from openai_clients import data_url, picture, scripted_site

SOURCE = Path(__file__).parent / "js"


@pytest.fixture(scope="session")
def project(build):
    """A copy of js/ in the build folder, with its packages."""
    folder = shutil.copytree(SOURCE, build / "js-client", dirs_exist_ok=True)
    wanted = (SOURCE / "package.json").read_text()
    installed = folder / "node_modules" / ".installed"
    if not installed.exists() or installed.read_text() != wanted:
        quiet = ["--no-audit", "--no-fund", "--no-update-notifier"]
        subprocess.run(["npm", "install", "--no-package-lock", "--ignore-scripts", *quiet], cwd=folder, check=True)
        installed.write_text(wanted)
    return folder


def run_tests(project, name, **env):
    command = ["node", "--test-reporter=tap", name]
    env = os.environ | env | {"OMMAT_PICTURE": data_url(picture(1))}
    done = subprocess.run(command, cwd=project, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    written = len(re.findall(r"^test\(", (SOURCE / name).read_text(), re.MULTILINE))
    assert f"# pass {written}\n" in done.stdout


def test_the_javascript_client(project, start_server):
    with scripted_site() as site:
        site.say(*["so far", OSError("out of order")] * 2)
        server, failing = start_server(model="tools"), start_server("--upstream", site.url, model=None)
        run_tests(project, "client.test.js", OMMAT_URL=server.url, OMMAT_FAILING_URL=failing.url)
        server.stop()
        failing.stop()


def test_vercels_ai_sdk(project, start_server):
    server = start_server(config="[server]\ndefault_max_tokens = 80")
    run_tests(project, "ai_sdk.test.js", OMMAT_URL=server.url)
    server.stop()
