"""What ~/.aws says. Addresses are only worked out, and every request goes to a loopback mock."""

import hashlib
import hmac
import json
import re
import time
from urllib.parse import urlsplit

import pytest

KEYS = {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key"}
STORE = "https://store.test"


@pytest.fixture
def configure(tmp_path):
    (tmp_path / ".aws").mkdir()
    return (tmp_path / ".aws/config").write_text


def content(exchange):
    exchange.reply(200, b"abc")


def error(exchange, status, code):
    exchange.reply(status, f"<Error><Code>{code}</Code><Message/></Error>".encode())


def program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def printed(key_id, **more):
    return f"echo '{json.dumps({'Version': 1, 'AccessKeyId': key_id, 'SecretAccessKey': 'key'} | more)}'"


def key_ids(server):
    return [re.search("Credential=([^/]*)", headers["Authorization"])[1] for _, _, headers in server.requests]


SERVICES = f"[services own]\nsts =\n  endpoint_url = https://sts.test\ns3 =\n  endpoint_url = {STORE}\n"
VIRTUAL = "s3 =\n  addressing_style = virtual\n"


@pytest.mark.parametrize(
    ("config", "bucket", "url"),
    [
        ("[default]\nregion = eu-west-3", "b", "https://b.s3.eu-west-3.amazonaws.com"),
        ("[default]\ns3 =\n  addressing_style = path", "b", "https://s3.us-east-1.amazonaws.com/b"),
        (f"[default]\nendpoint_url: {STORE}/", "b", f"{STORE}/b"),
        (f"[default]\nendpoint_url = https://other.test\nservices = own\n{SERVICES}", "b", f"{STORE}/b"),
        (f"[default]\ns3 =\n\tendpoint_url = {STORE}", "b", f"{STORE}/b"),
        (f"[default]\n  output =\n  endpoint_url = {STORE}", "b", f"{STORE}/b"),
        (f"[default]\n{VIRTUAL}endpoint_url = {STORE}:9000", "b", "https://b.store.test:9000"),
        (f"[default]\n{VIRTUAL}endpoint_url = {STORE}", "a.b", f"{STORE}/a.b"),
        (f"[default]\n{VIRTUAL}endpoint_url = http://127.0.0.1:9000", "b", "http://127.0.0.1:9000/b"),
    ],
)
def test_a_buckets_address_follows_the_profile(probe, configure, config, bucket, url):
    configure(config)
    assert probe("bucket", bucket).stdout == url


def test_an_endpoint_that_cannot_be_found_is_an_error_and_never_amazons(probe, configure):
    configure(f"[profile a]\nservices = typo\n[profile b]\nservices = flat\n[services flat]\nendpoint_url = {STORE}")
    for name, words in {"a": "no such section", "b": "indent it", "typo": "no such profile"}.items():
        assert words in probe("bucket", "b", code=2, AWS_PROFILE=name, **KEYS).stderr
    assert probe("bucket", "b", AWS_PROFILE="a", AWS_ENDPOINT_URL=STORE, **KEYS).stdout == f"{STORE}/b"


def test_a_store_that_wants_the_bucket_in_the_host_gets_it(store_tool, serve):
    """libcurl takes every name under localhost for loopback, without a look-up."""
    refuse = "SecondLevelDomainForbidden"
    server = serve(lambda ask: content(ask) if ask.headers["Host"].startswith("b.") else error(ask, 403, refuse))
    tool = store_tool(AWS_ENDPOINT_URL=f"http://localhost:{server.server_port}", **KEYS)
    assert tool.source("s3://b/one") and tool.source("s3://b/two")
    assert [path for _, path, _ in server.requests] == ["/b/one", "/one", "/two"]


def test_the_signature_survives_googles_rewriting_of_accept_encoding(store_tool, serve):
    def check(exchange):
        headers = {name.lower(): value for name, value in exchange.headers.items()}
        headers["accept-encoding"] += ",gzip(gfe)"
        scope, names, given = re.search(
            "=id/(.*), ?SignedHeaders=(.*), ?Signature=(.*)", headers["authorization"]
        ).groups()
        lines = ["GET", urlsplit(exchange.path).path, "", *(f"{name}:{headers[name]}" for name in names.split(";"))]
        digest = hashlib.sha256("\n".join([*lines, "", names, headers["x-amz-content-sha256"]]).encode()).hexdigest()
        key = b"AWS4key"
        for part in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{headers['x-amz-date']}\n{scope}\n{digest}"]:
            key = hmac.digest(key, part.encode(), "sha256")
        content(exchange) if key.hex() == given else error(exchange, 403, "SignatureDoesNotMatch")

    server = serve(check)
    assert store_tool(AWS_ENDPOINT_URL=server.url, **KEYS).source("s3://b/one")["size"] == 3
    assert server.requests[0][2]["Accept-Encoding"] == "identity"


def test_a_credential_process_runs_again_only_when_its_keys_expire(store_tool, serve, configure, tmp_path):
    server = serve(
        lambda ask: error(ask, 400, "ExpiredToken") if "=old/" in ask.headers["Authorization"] else content(ask)
    )
    now_in_tokyo, soon_in_lima = (time.strftime("%FT%T", time.gmtime(time.time() + hours * 3600)) for hours in (9, -4))
    old, new = printed("old", Expiration=f"{now_in_tokyo}+09:00"), printed("new", Expiration=f"{soon_in_lima}.5-05:00")
    program(tmp_path / "get keys", f'if [ -e runs ]; then {new}; else {old}; fi; echo "$1" >> runs')
    configure(f'[default]\ncredential_process = "{tmp_path}/get keys" work')
    tool = store_tool(AWS_ENDPOINT_URL=server.url)
    assert tool.source("s3://b/one") and tool.source("s3://b/two")
    assert key_ids(server) == ["old", "new", "new"] and (tmp_path / "runs").read_text() == "work\n" * 2


def test_a_credential_process_that_fails_is_named_and_not_quoted(probe, configure):
    for command, words in {
        "exit 3": "exit code 3",
        "echo secret": "printed no JSON",
        "./absent": "not installed",
    }.items():
        configure(f"[default]\ncredential_process = {command}")
        message = probe("bucket", "b", code=2).stderr
        assert "credential_process" in message and words in message and "secret" not in message


def test_a_default_profile_with_single_sign_on_never_goes_anonymous(store_tool, probe, serve, configure, tmp_path):
    configure("[default]\nsso_session = company\n[profile it's $HOME]\nrole_arn = arn\n")
    message = probe("bucket", "b", code=2, PATH=tmp_path).stderr
    assert "single sign-on" in message and "not installed" in message and "AWS_NO_SIGN_REQUEST" in message
    assert probe("bucket", "b", PATH=tmp_path, AWS_NO_SIGN_REQUEST="1").stdout

    program(tmp_path / "aws", f'echo "$@" > words; {printed("signed-on")}')
    server = serve(content)
    for name in ("default", "it's $HOME"):
        assert store_tool(AWS_ENDPOINT_URL=server.url, PATH=tmp_path, AWS_PROFILE=name).source("s3://b/one")
        assert (tmp_path / "words").read_text() == f"configure export-credentials --format process --profile {name}\n"
    assert key_ids(server) == ["signed-on"] * 2


def test_a_stores_certificate_is_checked_against_the_aws_bundle(store_tool, serve, configure, tls):
    url = serve(content, tls.context).url
    assert "cannot verify" in store_tool(AWS_ENDPOINT_URL=url).refusal("source", "s3://b/one")
    assert store_tool(AWS_ENDPOINT_URL=url, AWS_CA_BUNDLE=tls.certificate).source("s3://b/one")
    configure(f"[default]\nca_bundle = {tls.certificate}")
    assert store_tool(AWS_ENDPOINT_URL=url).source("s3://b/one")
