import time

import pytest
from file_servers import STALE_TOKEN, HubServer

DATASET = "hf://datasets/owner/name"


@pytest.fixture
def hub(folder):
    with HubServer(folder, token="hf_secret") as server:
        yield server


@pytest.fixture
def tool(store_tool, hub):
    return store_tool(HF_ENDPOINT=hub.url, HF_TOKEN="hf_secret")


def count(hub, word):
    return sum(word in seen.path for seen in hub.requests)


def test_a_named_revision_wins_then_a_preferred_one_then_main(tool, hub, folder):
    tagged, branch, proposal = (hub.commit(ref, folder / "a") for ref in ("v2.1", "team/work", "refs/pr/1"))
    assert tool.open(DATASET, "v3.0", "v2.1")["revision"] == tagged
    assert tool.open(DATASET, "v3.0")["revision"] == hub.refs["main"]
    assert tool.open(f"{DATASET}@team%2Fwork", "v2.1")["revision"] == branch
    assert tool.open(f"{DATASET}@refs/pr/1/inner")["pinned"] == f"{DATASET}@{proposal}/inner"
    assert "has no revision 'v9'" in tool.refusal("open", f"{DATASET}@v9")


def test_reads_stay_at_the_commit_while_the_branch_moves(tool, hub, folder):
    pinned = tool.open(DATASET)["pinned"]
    hub.commit("main", folder / "a")
    assert tool.find("big.bin")
    tool.open(DATASET)
    assert tool.find("big.bin") is None
    tool.open(pinned)
    assert tool.find("big.bin")


def test_a_file_is_resolved_once_and_again_when_its_link_expires(tool, hub, content):
    tool.open(DATASET)
    for start in (10_000, 20_000):
        tool.find("big.bin")
        assert tool.holds("big.bin", content, start, 100)
    assert count(hub, "/resolve/") == 1
    hub.expire_links()
    assert tool.holds("big.bin", content, 30_000, 100) and tool.holds("big.bin", content, 40_000, 100)
    assert count(hub, "/resolve/") == 2
    assert not any("authorization" in seen.headers for seen in hub.files.requests)

    hub.files.intercept = lambda exchange: exchange.reply(403)
    message = tool.refusal("read", "big.bin", 50_000, 100)
    assert "HTTP 403" in message and "Signature" not in message and count(hub, "/resolve/") == 3


def test_a_mirror_that_sends_files_itself_is_read_in_ranges(tool, hub, folder, content):
    tool.open(DATASET)
    hub.intercept = lambda exchange: exchange.send_file(folder / exchange.seen.path.split("/", 6)[6])
    assert tool.find("a.b")["size"] == 3 and tool.find("big.bin")["size"] == len(content)
    assert tool.holds("big.bin", content, 500_000, 100)
    ranges = [seen.headers.get("range") for seen in hub.requests if "/resolve/" in seen.path]
    assert ranges == [None, None, "bytes=0-4095", "bytes=500000-500099"]


def test_a_bucket_is_listed_and_read_and_may_change(tool, hub, folder, content):
    assert tool.open("hf://buckets/owner/name/a")["pinned"] == "hf://buckets/owner/name/a"
    listed = tool.list("")
    assert [file["path"] for file in listed] == sorted(path.name for path in (folder / "a").iterdir())
    assert [tool.find(file["path"])["version"] for file in listed] == [file["version"] for file in listed]
    tool.open("hf://buckets/owner/name")
    assert tool.find("absent") is None and tool.find("big.bin") and tool.holds("big.bin", content, 10_000, 100)
    assert count(hub, "/resolve/big.bin") == 1
    (folder / "big.bin").write_bytes(content[::-1])
    hub.expire_links()
    assert "changed while" in tool.refusal("read", "big.bin", 20_000, 100)
    tool.open("hf://buckets/owner/other")
    assert "is no bucket" in tool.refusal("list", "")
    assert "hf://buckets/OWNER/NAME" in tool.refusal("open", "hf://buckets/owner/name@main")


def test_a_stale_token_is_left_out_for_a_public_dataset_and_named_for_a_private_one(ommat, hub):
    variables = {"HF_ENDPOINT": hub.url, "HF_TOKEN": STALE_TOKEN, "HF_HUB_OFFLINE": "0"}
    assert "may have expired" in ommat("check", DATASET, env=variables, code=2).stderr
    hub.token = None
    hub.requests.clear()
    done = ommat("check", DATASET, env=variables, code=2)
    assert "meta/info.json" in done.stdout + done.stderr and done.stderr.count("refused your token") == 1
    assert ["authorization" in seen.headers for seen in hub.requests[:3]] == [True, False, False]


def test_single_files_share_one_look_at_the_commit(tool, hub):
    assert [tool.source(f"{DATASET}/{name}")["size"] for name in ("a.b", "empty", "big.bin")] == [3, 0, 600_000]
    assert count(hub, "/revision/") == 1


def test_a_rate_limit_is_waited_out(tool, hub):
    tool.open(DATASET)
    opens_at = time.monotonic() + 0.9
    limited = {"RateLimit": '"resolvers";r=0;t=1'}
    hub.intercept = lambda exchange: time.monotonic() < opens_at and exchange.reply(429, headers=limited)
    assert tool.find("big.bin") and count(hub, "/resolve/") <= 2


def test_the_token_does_not_go_to_a_next_page_elsewhere(tool, hub):
    tool.open(DATASET)
    hub.intercept = lambda exchange: exchange.reply(200, b"[]", {"Link": f'<{hub.files.url}/more>; rel="next"'})
    hub.files.intercept = lambda exchange: exchange.reply(200, b'[{"type": "file", "path": "x", "size": 1}]')
    assert [file["path"] for file in tool.list("")] == ["x"]
    assert "authorization" not in hub.files.requests[0].headers


def test_refusals_say_what_to_do(store_tool, tool, hub):
    assert "set HF_TOKEN" in store_tool(HF_ENDPOINT=hub.url).refusal("open", DATASET)
    assert "HF_HUB_OFFLINE" in store_tool(HF_ENDPOINT=hub.url, HF_HUB_OFFLINE="1").refusal("open", DATASET)
    assert "check the name" in tool.refusal("open", "hf://datasets/owner/other")
    tool.open(DATASET)
    hub.intercept = lambda exchange: exchange.reply(403, headers={"X-Error-Code": "GatedRepo"})
    assert "accept its terms" in tool.refusal("find", "a.b")
    hub.intercept = lambda exchange: exchange.reply(200, b"<html>Sign in to the hotel's network</html>")
    assert "check HF_ENDPOINT" in tool.refusal("list", "")
