import fcntl
import hashlib
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import threading
import time
from pathlib import Path
from urllib.parse import unquote

import pytest

NAME = "owner/model"
COMMIT = "a" * 40
WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
FILES = {
    "config.json": b'{"vision_config": {}, "video_token_id": 1}',
    "tokenizer.json": b'{"model": {}}',
    "tokenizer_config.json": b'{"chat_template": "of the text model"}',
    "special_tokens_map.json": b'{"eos_token": "</s>"}',
    "generation_config.json": b"{}",
    "preprocessor_config.json": b'{"size": 512}',
    "video_preprocessor_config.json": b'{"fps": 2}',
    "processor_config.json": b"{}",
    "chat_template.json": b'{"chat_template": "with pictures"}',
    WEIGHTS: random.Random(0).randbytes(300_000),
}


def etag(name, content):
    if name.endswith(".safetensors"):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


class Hub:
    """Answers as huggingface.co does: small files by a relative 307, large ones by a 302 to another server."""

    def __init__(self, serve, home):
        self.files = FILES | {"pytorch_model.bin": b"not wanted"}
        self.revisions = {"main": COMMIT, "refs/pr/1": COMMIT}
        self.headers = {}
        self.faults = []  # Each answers one request for large content in the store's place.
        self.front, self.store = serve(self.answer), serve(self.send_large)
        self.cache = home / ".cache/huggingface/hub/models--owner--model"
        self.snapshot = self.cache / "snapshots" / COMMIT
        self.partial = self.cache / "blobs" / f"{etag(WEIGHTS, FILES[WEIGHTS])}.incomplete"

    def answer(self, exchange):
        if exchange.path.startswith("/small/"):
            name = exchange.path.removeprefix("/small/")
            return exchange.reply(200, self.files[name], {"ETag": f'W/"{etag(name, self.files[name])}"'} | self.headers)
        revision, name = map(unquote, exchange.path.removeprefix(f"/{NAME}/resolve/").split("/", 1))
        if revision != COMMIT and revision not in self.revisions:
            return exchange.reply(404, headers={"X-Error-Code": "RevisionNotFound"})
        headers = {"X-Repo-Commit": self.revisions.get(revision, COMMIT)}
        if name not in self.files:
            return exchange.reply(404, headers=headers | {"X-Error-Code": "EntryNotFound"})
        headers["X-Linked-Etag"] = f'"{etag(name, self.files[name])}"'
        if not name.endswith(".safetensors"):
            return exchange.reply(307, b"moved", headers | {"Location": f"/small/{name}"})
        headers |= {"Location": f"{self.store.url}/{name}?signature=1", "X-Linked-Size": len(self.files[name])}
        exchange.reply(302, b"moved", headers)

    def send_large(self, exchange):
        if self.faults:
            return self.faults.pop(0)(exchange)
        self.send_range(exchange)

    def send_range(self, exchange, cut_after=None):
        content = self.files[exchange.path[1:].split("?")[0]]
        start = int(exchange.headers.get("Range", "bytes=0-")[6:-1])
        span = {"Content-Range": f"bytes {start}-{len(content) - 1}/{len(content)}"}
        exchange.reply(206 if start else 200, content[start:], span if start else {}, cut_after)

    def ranges(self):
        return [headers["Range"] for _, _, headers in self.store.requests]

    def downloaded(self):
        paths = [path for method, path, _ in self.front.requests + self.store.requests if method == "GET"]
        return [path.split("?")[0].split("/")[-1] for path in paths]

    def seed(self, without=(), listing=False):
        """Fills the cache as huggingface_hub does, which marks no file absent that it did not ask for."""
        for folder in (self.snapshot, self.cache / "blobs", self.cache / "refs", self.cache / "trees"):
            folder.mkdir(parents=True)
        (self.cache / "refs/main").write_text(COMMIT)
        for name, content in self.files.items():
            if name in FILES and name not in without:
                (self.cache / "blobs" / etag(name, content)).write_bytes(content)
                (self.snapshot / name).symlink_to(f"../../blobs/{etag(name, content)}")
        if listing:
            tree = {"format_version": 1, "files": {name: {} for name in self.files}}
            (self.cache / f"trees/{COMMIT}.json").write_text(json.dumps(tree))

    def seed_partial(self, content):
        self.partial.parent.mkdir(parents=True)
        self.partial.write_bytes(content)

    def shard(self, *names):
        del self.files[WEIGHTS]
        self.files[INDEX] = json.dumps({"weight_map": {f"w{i}": name for i, name in enumerate(names)}}).encode()


@pytest.fixture
def hub(serve, probe, tmp_path):
    hub = Hub(serve, tmp_path)
    probe.variables["HF_ENDPOINT"] = hub.front.url + "/"
    return hub


@pytest.fixture
def dead_endpoint():
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unlistening.getsockname()[1]}"


def wait_for(process, start):
    assert any(line.startswith(start) for line in iter(process.stderr.readline, ""))


def test_a_download_fills_the_standard_cache_and_is_not_repeated(probe, hub):
    result = probe("model", NAME)
    assert result.stdout == str(hub.snapshot) and contents(hub.snapshot) == FILES
    assert result.stderr.endswith(f"progress {WEIGHTS} 300000 300000\n")
    assert os.readlink(hub.snapshot / WEIGHTS) == f"../../blobs/{hub.partial.stem}"
    assert contents(hub.cache / "refs") == {"main": COMMIT.encode()}
    assert contents(hub.cache / ".no_exist") == {f"{COMMIT}/chat_template.jinja": b""}
    assert sorted(os.listdir(hub.cache)) == [".no_exist", "blobs", "refs", "snapshots"]
    assert [path for _, path, _ in hub.front.requests if "/main/" in path] == [f"/{NAME}/resolve/main/config.json"]
    resolved = [path.split("/")[-1] for _, path, _ in hub.front.requests if "/resolve/" in path]
    assert sorted(resolved) == sorted([*FILES, "chat_template.jinja"])

    hub.front.requests.clear()
    for name in (NAME, f"{NAME}@{COMMIT}"):
        assert probe("model", name).stdout == str(hub.snapshot)
    assert hub.front.requests == []


def test_another_revision_reuses_equal_content(probe, hub):
    hub.seed()
    assert probe("model", f"{NAME}@refs/pr/1").stdout == str(hub.snapshot)
    assert (hub.cache / "refs/refs/pr/1").read_text() == COMMIT and hub.downloaded() == []


def test_a_mirror_needs_no_redirects_or_error_codes(probe, hub):
    def answer(exchange):
        name = exchange.path.split("/")[-1]
        if name not in FILES:
            return exchange.reply(404)
        exchange.reply(200, FILES[name], {"ETag": f'"{etag(name, FILES[name])}"', "X-Repo-Commit": COMMIT})

    hub.front.answer = answer
    assert contents(probe("model", NAME).stdout) == FILES


def test_shards_are_fetched_and_a_deleted_one_again(probe, hub):
    shards = {"one.safetensors": b"first", "more/two.safetensors": b"second"}
    hub.shard(*shards, *shards)
    hub.files |= shards
    assert shards.items() <= contents(probe("model", NAME).stdout).items()
    (hub.snapshot / "more/two.safetensors").resolve().unlink()
    probe("model", NAME, code=1, HF_HUB_OFFLINE="1")
    assert shards.items() <= contents(probe("model", NAME).stdout).items()
    assert len(hub.store.requests) == 3


@pytest.mark.parametrize(
    ("shard", "cause"),
    [("gone.safetensors", "has no gone.safetensors"), ("../out.safetensors", "inside the model"), (7, "'7'")],
)
def test_a_bad_index_is_refused(probe, hub, shard, cause):
    hub.shard(shard)
    assert cause in probe("model", NAME, code=2).stderr
    assert hub.store.requests == []


@pytest.mark.parametrize("headers", [{"ETag": '"../../out"'}, {"X-Repo-Commit": "../out"}, {"Content-Length": None}])
def test_bad_metadata_writes_nothing(probe, hub, tmp_path, headers):
    hub.headers = headers
    assert "no valid" in probe("model", NAME, code=1).stderr
    assert os.listdir(tmp_path) == []


def test_a_refused_config_is_all_that_is_fetched(probe, hub):
    hub.files["config.json"] = b'{"model_type": "unknown"}'
    assert "unknown architecture" in probe("model", NAME, code=2).stderr
    assert hub.downloaded() == ["config.json"]


@pytest.mark.parametrize("listing", [False, True])
def test_a_model_cached_by_huggingface_hub_needs_no_network_or_writing(probe, hub, listing):
    hub.seed(listing=listing)
    for folder in [hub.cache.parent, *hub.cache.parent.glob("**/")]:
        folder.chmod(0o555)
    probe.obey_permissions()
    assert probe("model", NAME).stdout == str(hub.snapshot)
    assert hub.front.requests == []


@pytest.mark.parametrize("listing", [False, True])
@pytest.mark.parametrize(
    "missing",
    [WEIGHTS, "tokenizer.json", "chat_template.json", "preprocessor_config.json", "video_preprocessor_config.json"],
)
def test_a_partly_cached_model_is_completed(probe, hub, missing, listing):
    hub.seed(without=[missing], listing=listing)
    assert contents(probe("model", NAME).stdout) == FILES
    assert hub.downloaded() == [missing]


def test_a_cached_model_that_may_have_no_template_loads_without_the_network(probe, hub, dead_endpoint):
    hub.seed(without=["chat_template.json"])
    assert probe("model", NAME, HF_HUB_OFFLINE="1").stdout == str(hub.snapshot)
    assert probe("model", NAME, HF_ENDPOINT=dead_endpoint).stdout == str(hub.snapshot)


def test_an_interrupted_completion_does_not_look_complete(probe, hub):
    hub.seed(without=["tokenizer.json", "special_tokens_map.json"])
    hub.front.answer = lambda exchange: exchange.reply(403) if "special" in exchange.path else hub.answer(exchange)
    probe("model", NAME, code=1)
    assert (hub.snapshot / "tokenizer.json").exists()
    assert "not fully cached" in probe("model", NAME, code=1, HF_HUB_OFFLINE="1").stderr


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_download_resumes(probe, hub, ending):
    hub.faults = [lambda exchange: (hub.send_range(exchange, cut_after=1000), exchange.hang())]
    process = probe.start("model", NAME)
    wait_for(process, f"progress {WEIGHTS} 1000 ")
    process.send_signal(ending)
    process.communicate(timeout=20)
    assert process.returncode == (130 if ending == signal.SIGINT else -ending)
    assert "HF_HUB_OFFLINE" in probe("model", NAME, code=1, HF_HUB_OFFLINE="true").stderr
    assert contents(probe("model", NAME).stdout) == FILES
    assert hub.ranges() == [None, "bytes=1000-"]


def test_resets_stalls_and_busy_answers_are_retried(probe, hub):
    hub.faults = [
        lambda exchange: hub.send_range(exchange, cut_after=1000),
        lambda exchange: exchange.reply(429, b"slow down", {"Retry-After": 0}),
        lambda exchange: exchange.reply(503, b"busy", {"Retry-After": 0}),
        lambda exchange: (hub.send_range(exchange, cut_after=1000), exchange.hang()),
    ]
    assert contents(probe("model", NAME, HF_HUB_DOWNLOAD_TIMEOUT="1").stdout) == FILES
    assert hub.ranges() == [None, "bytes=1000-", "bytes=1000-", "bytes=1000-", "bytes=2000-"]


def test_retries_end(probe, hub):
    hub.store.answer = lambda exchange: exchange.reply(503, headers={"Retry-After": 0})
    assert f"HTTP 503 for {WEIGHTS}; try again later" in probe("model", NAME, code=1).stderr
    assert len(hub.store.requests) == 7


@pytest.mark.parametrize(
    ("status", "headers", "requests"),
    [(200, {}, 1), (416, {}, 2), (206, {"Content-Range": "bytes 0-299999/300000"}, 2)],
)
def test_a_server_that_mishandles_the_range_is_noticed(probe, hub, status, headers, requests):
    hub.seed_partial(FILES[WEIGHTS][:1000])
    hub.faults = [lambda exchange: exchange.reply(status, FILES[WEIGHTS], headers)]
    assert contents(probe("model", NAME).stdout) == FILES
    assert hub.ranges() == ["bytes=1000-", None][:requests]


@pytest.mark.parametrize("size", [1000, 300_000, 400_000])
def test_a_damaged_remnant_is_replaced(probe, hub, size):
    hub.seed_partial(bytes(size))
    assert contents(probe("model", NAME).stdout) == FILES


@pytest.mark.parametrize(("size", "cause"), [(300_000, "checksum"), (300_001, "more than")])
def test_wrong_weights_leave_nothing(probe, hub, size, cause):
    hub.faults = [lambda exchange: exchange.reply(200, bytes(size))]
    assert cause in probe("model", NAME, code=1).stderr
    assert not any(hub.partial.parent.glob(f"{hub.partial.stem}*")) and not (hub.snapshot / WEIGHTS).is_symlink()


def test_a_wrong_small_file_leaves_nothing(probe, hub):
    hub.headers = {"ETag": "b" * 40}
    assert "config.json: the download does not match its checksum" in probe("model", NAME, code=1).stderr
    assert os.listdir(hub.cache / "blobs") == [] and not hub.snapshot.exists()


def test_two_processes_share_one_download_under_the_standard_lock(probe, hub):
    locks = hub.cache.parent / ".locks" / hub.cache.name
    locks.mkdir(parents=True)
    with open(locks / f"{hub.partial.stem}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        processes = [probe.start("model", NAME)]
        wait_for(processes[0], "progress chat_template.json")
        processes.append(probe.start("model", NAME))
        with pytest.raises(subprocess.TimeoutExpired):
            processes[0].wait(0.3)
        assert hub.store.requests == []
    assert [process.communicate(timeout=20)[0] for process in processes] == [str(hub.snapshot)] * 2
    assert contents(hub.snapshot) == FILES and len(hub.store.requests) == 1


def test_two_processes_that_both_get_the_lock_leave_a_whole_file(probe, hub):
    go_on = threading.Event()

    def in_two_halves(exchange):
        hub.send_range(exchange, cut_after=1000)
        go_on.wait(60)
        exchange.wfile.write(FILES[WEIGHTS][1000:])

    hub.faults = [in_two_halves]
    first = probe.start("model", NAME)
    wait_for(first, f"progress {WEIGHTS} 1000 ")
    shutil.rmtree(hub.cache.parent / ".locks")  # so that the second locks another file
    probe("model", NAME)
    go_on.set()
    assert first.communicate(timeout=20)[0] == str(hub.snapshot) and contents(hub.snapshot) == FILES
    assert hub.ranges() == [None, "bytes=1000-"] and not hub.partial.exists()


@pytest.mark.parametrize(
    ("mount", "reach"),
    [
        ("ext4 /dev/sda rw", "shared"),
        ("gpfs home rw", "local"),
        ("lustre 10.0.0.1@o2ib:/fs rw,flock,lazystatfs", "shared"),
        ("lustre 10.0.0.1@o2ib:/fs rw,localflock", "local"),
        ("nfs4 host:/home rw,local_lock=none", "shared"),
        ("nfs host:/home rw,nolock,local_lock=all", "local"),
        ("fuse.sshfs host: rw", "local"),
    ],
)
def test_a_mounts_options_tell_how_far_its_locks_reach(probe, mount, reach):
    table = f"20 1 0:5 / /other rw - gpfs other rw\n21 1 0:52 / /a\\040b rw shared:1 - {mount}\n"
    assert probe("mount", table, "0:52").stdout == reach


def test_an_expired_link_is_resolved_again(probe, hub):
    hub.faults = [lambda exchange: exchange.reply(403)]
    assert contents(probe("model", NAME).stdout) == FILES


def test_the_wait_in_ratelimit_is_kept_to(probe, hub):
    times = []

    def answer(exchange):
        times.append(time.monotonic())
        hub.answer(exchange) if times[1:] else exchange.reply(429, headers={"RateLimit": '"resolvers";r=0;t=1'})

    hub.front.answer = answer
    probe("model", NAME)
    assert times[1] - times[0] >= 1


def test_a_stale_token_is_left_out_for_a_public_model_and_named_for_a_private_one(probe, hub):
    hub.front.answer = lambda exchange: exchange.reply(401, headers={"X-Error-Code": "RepoNotFound"})
    assert "may have expired" in probe("model", NAME, code=2, HF_TOKEN="old").stderr
    hub.front.answer = lambda ask: ask.reply(401) if "Authorization" in ask.headers else hub.answer(ask)
    hub.front.requests.clear()
    assert probe("model", NAME, HF_TOKEN="old").stderr.count("refused your token") == 1
    assert contents(hub.snapshot) == FILES
    assert sum("Authorization" in headers for _, _, headers in hub.front.requests) == 1


@pytest.mark.parametrize("variables", [{}, {"HF_TOKEN": "given"}])
def test_the_token_goes_to_the_hub_alone(probe, hub, variables):
    hub.cache.parent.mkdir(parents=True)
    (hub.cache.parent.parent / "token").write_text("saved\n")
    probe("model", NAME, **variables)
    wanted = f"Bearer {variables.get('HF_TOKEN', 'saved')}"
    assert {headers["Authorization"] for _, _, headers in hub.front.requests} == {wanted}
    assert {headers["Authorization"] for _, _, headers in hub.store.requests} == {None}


@pytest.mark.parametrize(
    ("status", "code", "words"),
    [
        (401, "RepoNotFound", ["check the name", "private", "HF_TOKEN"]),
        (404, None, ["check the name"]),
        (403, "GatedRepo", ["gated", "accept its terms", "HF_TOKEN"]),
        (404, "RevisionNotFound", ["no revision 'main'"]),
    ],
)
def test_a_refusal_names_the_next_step(probe, hub, status, code, words):
    hub.front.answer = lambda exchange: exchange.reply(status, headers={"X-Error-Code": code})
    message = probe("model", NAME, code=2).stderr
    assert all(word in message for word in [NAME, *words]), message
    assert len(hub.front.requests) == 1 and not hub.cache.exists()


@pytest.mark.parametrize("missing", ["config.json", "tokenizer.json", WEIGHTS])
def test_a_repository_without_a_needed_file_is_refused_early(probe, hub, missing):
    del hub.files[missing]
    assert f"has no {missing}" in probe("model", NAME, code=2).stderr
    assert set(hub.downloaded()) <= {"config.json"}


def test_no_network_and_no_cache(probe, dead_endpoint):
    message = probe("model", NAME, code=1, HF_ENDPOINT=dead_endpoint).stderr
    assert "not fully cached" in message and "cannot connect" in message


def test_a_file_too_large_for_the_disk_is_not_begun(probe, hub, tmp_path):
    huge = {"X-Repo-Commit": COMMIT, "ETag": "b" * 40, "Content-Length": shutil.disk_usage(tmp_path).total * 2}
    hub.front.answer = lambda exchange: exchange.reply(200, headers=huge)
    assert "disk is too full" in probe("model", NAME, code=1).stderr
    assert hub.downloaded() == []


def test_a_read_only_cache_that_lacks_the_model_says_so(probe, hub):
    hub.cache.parent.mkdir(parents=True, mode=0o555)
    probe.obey_permissions()
    assert "set HF_HOME" in probe("model", NAME, code=1).stderr


def test_folders_and_paths_never_reach_the_hub(probe, hub, tmp_path):
    (tmp_path / NAME).mkdir(parents=True)
    (tmp_path / NAME / WEIGHTS).touch()
    assert probe("model", NAME).stdout == NAME
    assert "is a file" in probe("model", f"{NAME}/{WEIGHTS}", code=2).stderr
    for name in ["./gone", str(tmp_path / "gone"), "gone", "a/b/c", "a/b@../c", ""]:
        assert "no such folder" in probe("model", name, code=2).stderr
    assert hub.front.requests == []


def test_the_cache_variables_rank_as_in_huggingface_hub(probe, tmp_path):
    assert probe("cache", HF_HOME="").stdout == f"{tmp_path}/.cache/huggingface/hub"
    assert probe("cache", XDG_CACHE_HOME="/x").stdout == "/x/huggingface/hub"
    assert probe("cache", XDG_CACHE_HOME="/x", HF_HOME="~/h").stdout == f"{tmp_path}/h/hub"
    assert probe("cache", HF_HOME="/h", HF_HUB_CACHE="/c").stdout == "/c"
