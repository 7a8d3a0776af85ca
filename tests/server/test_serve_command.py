"""Starting and stopping the server, and its config file."""

import json
import re
import signal
import socket

import pytest
from servers import RawClient, chat, wait_for

WAITING = 'ommat_queue_depth{lane="interactive"}'
# A request waits until a second one comes.
IN_PAIRS = '[batcher]\nmax_batch = 2\nmax_wait = "1h"\n'
KEY = '[[keys]]\nname = "a"\nkey = "sk-secret"\n'


@pytest.mark.parametrize(
    "text, line, words",
    [
        (KEY + "rmp = 3", 4, "unknown setting; here you can use name, key, key_env, rpm, tpm"),
        (KEY + 'rpm = "60"', 4, "'rpm' must be a whole number"),
        (KEY + "tpm = 0", 4, "'tpm' must be a whole number from 1"),
        (KEY + "rpm = 1.0", 4, "'rpm' must be a whole number"),
        (KEY + 'key_env = "HOME"', 4, "keep only one"),
        (KEY + KEY.replace("secret", "secret2"), 5, "'name' is that of an earlier key"),
        (KEY + KEY.replace('"a"', '"b"'), 6, "'key' repeats an earlier key"),
        (KEY.replace("sk-secret", ""), 3, "'key' is empty"),
        (KEY.replace("sk-secret", "sk-secret "), 3, "with spaces"),
        (KEY.replace("key =", "key_env ="), 3, "unset or empty"),
        (KEY.replace('"a"', '"sk-secret"'), 2, "equals the key"),
        (KEY.replace('"sk-secret"', "sk-secret"), 3, "not valid TOML"),
        (KEY.replace('"sk-secret"', "true-secret"), 3, "not valid TOML"),
        (KEY.replace("[[keys]]", "[keys]"), 1, "write [[keys]]"),
        ('[[keys]]\nname = "a"', 1, "'key' is missing"),
        ('[[keys]]\nkey = "sk-secret"', 1, "'name' is missing"),
        ('sk-secret = "a"', 1, "unknown setting"),
        ('sk-secret = "a"\nsk-secret = "b"', 2, "not valid TOML"),
        ("[[pins]]", 1, "'system' is missing"),
        ("server = 1", 1, "write [server]"),
        ('[engine]\nkv_memory = "1,5GiB"', 2, "must be a size"),
        ("[server]\ndrain_timeout = 30", 2, 'with its unit, such as "30s"'),
        ('[server]\nmetrics_need_key = "yes"', 2, "true or false"),
        ('[media]\nallow_networks = ["10.0.0.0/8", "lan"]', 2, "number 2"),
        ('[media]\nallow_networks = "10.0.0.0/8"', 2, "square brackets"),
    ],
)
def test_a_wrong_config_is_named_by_line_and_never_quoted(ommat, tiny_model, tmp_path, text, line, words):
    path = tmp_path / "team.toml"
    path.write_text(text)
    said = ommat("serve", "--model", tiny_model("vision"), "--port", 0, "--config", path, code=2, timeout=120).stderr
    assert f"{path}:{line}: " in said and words in said
    assert "secret" not in said.replace(str(path), "")


def test_the_documented_config_works_as_windows_saves_it(start_server, root, tmp_path):
    example = "".join(re.findall(r"```toml\n(.*?)```", (root / "docs/server.md").read_text(), re.DOTALL))
    (tmp_path / "team.toml").write_text(example, encoding="utf-8-sig", newline="\r\n")
    state = tmp_path / "new" / "state"
    server = start_server("--config", tmp_path / "team.toml", "--state", state, env={"TEAM_B_KEY": "sk-b"})
    assert server.call("/v1/models", key="sk-example").headers["x-ratelimit-limit-tokens"] == "100000"
    assert server.metrics()["ommat_prefix_cache_pinned_tokens"] > 0
    assert state.is_dir()
    server.stop()


def test_what_can_fail_does_so_before_the_model_is_loaded(ommat, tmp_path):
    def serve(*flags, code=2):
        return ommat("serve", "--model", tmp_path, *flags, code=code, timeout=120).stderr

    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "give another --port" in serve("--port", taken.getsockname()[1], code=1)
    assert "--no-auth" in serve("--port", 0, "--host", "0.0.0.0")
    assert "absent.toml" in serve("--port", 0, "--config", tmp_path / "absent.toml")
    (tmp_path / "team.toml").write_text(KEY)
    assert "contradicts" in serve("--port", 0, "--config", tmp_path / "team.toml", "--no-auth")
    assert "--state" in serve("--port", 0, "--state", tmp_path / "team.toml")


def test_no_auth_answers_under_any_name(start_server):
    server = start_server("--no-auth")
    assert server.call("/v1/models", headers={"host": "inference.example"}).status == 200
    assert server.call("/v1/models", headers={"origin": "http://other.example"}).status == 403
    server.stop()


@pytest.mark.parametrize("background", [False, True])
def test_sigterm_finishes_what_has_begun_and_takes_no_more(start_server, background):
    server = start_server(config=IN_PAIRS + '[server]\ndrain_timeout = "1h"')
    body = json.dumps(chat())
    with RawClient(server) as first, RawClient(server) as second, RawClient(server) as idle:
        first.post({"input": "Hello", "max_output_tokens": 16, "background": background}, "/v1/responses")
        server.wait_for_metric(WAITING, 1)
        second.send(
            f"POST /v1/chat/completions HTTP/1.1\r\nexpect: 100-continue\r\ncontent-length: {len(body)}\r\n\r\n"
        )
        assert second.read_head().status == 100

        server.process.terminate()
        wait_for(lambda: server.call("/health").status == 503)
        assert server.call("/v1/chat/completions", chat()).error() == (503, "shutting_down")
        assert second.send(body).read_answer().json()["usage"]["completion_tokens"] == 4
        assert first.read_answer().status == 200
        server.stop(how=None)
        assert idle.is_closed()


def test_a_background_response_alone_holds_the_drain(start_server):
    server = start_server(config=IN_PAIRS + '[server]\ndrain_timeout = "1h"')
    path = "/v1/responses/" + server.call("/v1/responses", {"input": "Hello", "background": True}).json()["id"]
    server.process.terminate()
    wait_for(lambda: "draining" in server.log())
    assert server.call(path).json()["status"] in ("queued", "in_progress")
    assert server.call(path + "/cancel", {}).json()["status"] == "cancelled"
    server.stop(how=None)


@pytest.mark.parametrize("how, patience, code", [(signal.SIGTERM, "50ms", 0), (signal.SIGINT, "1h", 130)])
def test_what_cannot_finish_is_told_so(start_server, how, patience, code):
    server = start_server(config=IN_PAIRS.replace("2", "3") + f'[server]\ndrain_timeout = "{patience}"')
    with RawClient(server) as plain, RawClient(server) as streamed:
        plain.post(chat())
        streamed.post(chat(stream=True))
        server.wait_for_metric(WAITING, 2)
        server.stop(how, code)
        refused = plain.read_answer()
        assert refused.status == 503 and b"shutting down" in refused.body
        assert re.search(rb'data: {"error":.*shutting down', streamed.read_answer().body)
