import json
import subprocess

import pytest


class Table:
    def __init__(self, whole):
        rows = whole["rows"]
        self.columns, self.notes = whole["columns"], " ".join(whole["notes"])
        self.lines, self.rows = [row[0] for row in rows], [row[1:] for row in rows]
        assert whole["count"] == len(rows)


@pytest.fixture(scope="module")
def tool(build):
    with subprocess.Popen([build / "table_tool"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process
    assert process.returncode == 0


@pytest.fixture
def read(tool, tmp_path):
    """The table in `content`, or with `refused` the message."""

    def run(content, *columns, name="t.csv", refused=False, location=None):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        print(json.dumps([location or str(tmp_path / name), *columns]), file=tool.stdin, flush=True)
        answer = json.loads(tool.stdout.readline())
        assert ("error" in answer) == refused, answer
        return answer["error"] if refused else Table(answer)

    return run
