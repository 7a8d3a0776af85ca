"""Keys, rate limits, the queue's bound and the metrics."""

import math
import re
from contextlib import ExitStack

import pytest
from servers import RawClient, chat, wait_for

CHAT = "/v1/chat/completions"
NAMES = ["a", "ab", "cap", "choices", "settled"]
CONFIG = """
[limits]
tpm = 200
[server]
default_max_tokens = 100
[[keys]]
name = "two-a-minute"
key_env = "TEST_KEY"
rpm = 2
[[keys]]
name = "rich"
key = "sk-rich"
tpm = 1_000_000
[[keys]]
name = "leaver"
key = "sk-leaver"
tpm = 20_000
""" + "".join(f'[[keys]]\nname = "{name}"\nkey = "sk-{name}"\n' for name in NAMES)
# The tiny model's tokens are bytes but for "is": <|begin|>user:Hello<|end|>\nassistant:
PROMPT = 1 + len("user:Hello") + 1 + len("\nassistant:") - 1


@pytest.fixture(scope="module")
def server(start_server):
    return start_server(config=CONFIG, env={"TEST_KEY": "sk-from-env\n"})


def tokens_left(server, key):
    return int(server.call("/v1/models", key=key).headers["x-ratelimit-remaining-tokens"])


@pytest.mark.parametrize("header", [None, "Bearer", "Bearer sk-ric", "Bearer sk-richer", "Basic sk-rich", "sk-rich"])
def test_a_wrong_key_is_refused_on_every_route(server, header):
    for path in ("/v1/models", "/v1/responses/resp_1", "/v1/unknown"):
        answer = server.call(path, headers={"authorization": header} if header else None)
        assert answer.error() == (401, "invalid_api_key")
        assert answer.headers["www-authenticate"] == "Bearer" and b"sk-" not in answer.body


def test_the_key_is_checked_before_the_body_is_read(server):
    with RawClient(server) as client:
        client.send(f"POST {CHAT} HTTP/1.1\r\nexpect: 100-continue\r\ncontent-length: {2**40}\r\n\r\n")
        assert client.read_answer().status == 401


def test_the_log_has_one_line_a_request_and_no_key(server):
    answer = server.call("/v1/models?api_key=sk-rich", headers={"authorization": "bearer  sk-rich"})
    assert server.call("/v1/models", key="sk-mistyped").status == 401
    with RawClient(server) as client:
        odd = client.send('GET /a"b%0Aé HTTP/1.1\r\n\r\n').read_answer()
    wait_for(lambda: odd.headers["x-request-id"] in server.log())
    (line,) = (line for line in server.log().splitlines() if answer.headers["x-request-id"] in line)
    assert re.fullmatch(r'\S+Z req_\w+ 127.0.0.1 "GET /v1/models" 200 [\d.]+ms caller="rich"', line)
    assert "sk-" not in server.log() and server.log().isascii()
    assert not re.search(rb"sk-|rich", server.call("/metrics").body)


def test_requests_a_minute_count_on_every_route(server):
    first = server.call("/v1/models", key="sk-from-env")
    assert [first.headers[f"x-ratelimit-{name}-requests"] for name in ("limit", "remaining", "reset")] == [
        "2",
        "1",
        "1m0s",
    ]
    assert server.call(CHAT, chat(stream=True), key="sk-from-env").headers["x-ratelimit-remaining-requests"] == "0"
    for refused in (server.call("/v1/models", key="sk-from-env"), server.call(CHAT, chat(), key="sk-from-env")):
        assert refused.error() == (429, "rate_limit_exceeded")
        wait = int(refused.headers["retry-after-ms"])
        assert 0 < wait <= 60_000 and int(refused.headers["retry-after"]) == math.ceil(wait / 1000)
        assert "x-should-retry" not in refused.headers
    other = server.call("/v1/models", key="sk-rich")
    assert other.status == 200 and "x-ratelimit-limit-requests" not in other.headers


def test_the_cap_of_every_choice_is_reserved_and_equal_fits(server):
    never = server.call(CHAT, chat(n=2, max_tokens=(200 - PROMPT) // 2 + 1), key="sk-choices")
    assert never.error() == (429, "rate_limit_exceeded")
    assert never.headers["x-should-retry"] == "false" and "retry-after-ms" not in never.headers
    exact = server.call(CHAT, chat(n=2, max_tokens=(200 - PROMPT) // 2), key="sk-choices")
    assert exact.json()["usage"]["total_tokens"] == 200 and exact.headers["x-ratelimit-remaining-tokens"] == "0"
    assert "retry-after-ms" in server.call(CHAT, chat(), key="sk-choices").headers


def test_without_a_cap_the_least_of_three_is_taken(server):
    def completion(key, content="Hello", n=1):
        return server.call(CHAT, chat(content, max_tokens=None, n=n), key=key).json()["usage"]["completion_tokens"]

    assert completion("sk-rich") == 100
    assert completion("sk-rich", "Hello" + "x" * 950) == 1024 - PROMPT - 950
    assert completion("sk-cap", n=3) == (200 - PROMPT) // 3 * 3


def test_a_request_is_settled_to_what_it_used(server):
    forced = chat(max_tokens=150, logit_bias={str(ord("a") - ord("!")): 100})
    text = server.call(CHAT, forced, key="sk-rich").json()["choices"][0]["message"]["content"]
    answer = server.call(CHAT, forced | {"stop": text[:2]}, key="sk-settled")
    assert int(answer.headers["x-ratelimit-remaining-tokens"]) == 200 - PROMPT - 150
    used = answer.json()["usage"]["total_tokens"]
    assert used < PROMPT + 150 and tokens_left(server, "sk-settled") == 200 - used


def test_a_stream_that_is_left_is_settled_to_what_was_generated(server):
    generated = server.metrics()["ommat_completion_tokens_total"]
    with RawClient(server) as client:
        client.post(chat(stream=True, n=16, max_tokens=1000), key="sk-leaver").read_head()
        wait_for(lambda: server.metrics()["ommat_completion_tokens_total"] > generated)
    server.wait_for_metric("ommat_requests_in_flight", 0)
    generated = server.metrics()["ommat_completion_tokens_total"] - generated
    assert tokens_left(server, "sk-leaver") == 20_000 - PROMPT - generated


def test_caches_belong_to_one_key_and_salt(server):
    def cached(key, salt):
        usage = server.call(CHAT, chat("Hello" * 4, max_tokens=1, cache_salt=salt), key=key).json()["usage"]
        return usage["prompt_tokens_details"]["cached_tokens"]

    assert cached("sk-a", "bc") == cached("sk-ab", "c") == cached("sk-ab", "bc") == cached("sk-a", None) == 0
    assert cached("sk-a", "bc") > 0


def test_bulk_fills_half_the_queue_and_a_refusal_costs_nothing(start_server):
    server = start_server(
        config='[limits]\ntpm = 1000\n[server]\nmax_queue = 4\n[batcher]\nmax_wait = "1h"\npromote_after = "1h"'
    )
    with ExitStack() as stack:
        for tier, lane in (("flex", "bulk"), ("auto", "interactive")):
            for _ in range(2):
                client = stack.enter_context(RawClient(server))
                assert client.post(chat(stream=True, service_tier=tier)).read_head().status == 200
            server.wait_for_metric(f'ommat_queue_depth{{lane="{lane}"}}', 2)
            refused = server.call(CHAT, chat(service_tier=tier))
            assert refused.error() == (503, "queue_full") and refused.headers["retry-after-ms"] == "1000"
        assert tokens_left(server, None) == 1000 - 4 * (PROMPT + 4)
    server.wait_for_metric("ommat_requests_in_flight", 0)
    assert tokens_left(server, None) == 1000 - 4 * PROMPT
    assert server.metrics()['ommat_refusals_total{reason="queue_full"}'] == 2
    with RawClient(server) as client:
        assert client.post(chat(stream=True, service_tier="flex")).read_head().status == 200
    server.stop()


def test_the_metrics_add_up_and_may_need_a_key(start_server):
    server = start_server(config='[server]\nmetrics_need_key = true\n[[keys]]\nname = "a"\nkey = "sk-a"')
    assert server.call("/metrics").status == 401 and server.call("/health").status == 200
    usages = [server.call(CHAT, chat(n=2), key="sk-a").json()["usage"] for _ in range(3)]
    server.call(CHAT, chat("x" * 2000), key="sk-a")
    for number in range(3):
        server.call(f"/v1/unknown-{number}", key="sk-a")
    wait_for(lambda: server.metrics("sk-a").get('ommat_http_requests_total{route="other",status="404"}') == 3)

    metrics = server.metrics("sk-a")
    assert (metrics["ommat_prompt_tokens_total"], metrics["ommat_completion_tokens_total"]) == (3 * PROMPT, 3 * 2 * 4)
    assert metrics["ommat_cached_tokens_total"] == sum(u["prompt_tokens_details"]["cached_tokens"] for u in usages) > 0
    for histogram in ("queue", "first_token", "request"):
        assert metrics[f'ommat_{histogram}_seconds_count{{lane="interactive"}}'] == 3
    assert metrics['ommat_refusals_total{reason="context_length_exceeded"}'] == 1
    assert metrics["ommat_prefix_cache_hit_tokens_total"] > 0
    server.stop()
