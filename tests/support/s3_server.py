"""A real S3 server, SeaweedFS, on loopback and with authentication on. Import the `s3_server` fixture to use it."""

import contextlib
import functools
import hashlib
import hmac
import http.client
import itertools
import json
import shutil
import socket
import subprocess
import time
from pathlib import Path
from urllib.parse import quote

import pytest

KEY_ID, SECRET = "test-key", "test/secret+1"
BUCKET, PUBLIC_BUCKET = "private", "public"  # Anyone may read and list the second.
IDENTITIES = [
    {
        "name": "tests",
        "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "Write", "List"],
    },
    {"name": "anonymous", "actions": [f"Read:{PUBLIC_BUCKET}", f"List:{PUBLIC_BUCKET}"]},
]
STARTED = pytest.StashKey()


def signed_headers(method, host, path, body):
    """AWS Signature Version 4, for a request without a query."""
    now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    headers = {"host": host, "x-amz-content-sha256": hashlib.sha256(body).hexdigest(), "x-amz-date": now}
    names, scope = ";".join(headers), f"{now[:8]}/us-east-1/s3/aws4_request"
    lines = [method, path, "", *(f"{name}:{value}" for name, value in headers.items()), "", names]
    request = hashlib.sha256("\n".join([*lines, headers["x-amz-content-sha256"]]).encode()).hexdigest()
    key = f"AWS4{SECRET}".encode()
    for part in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{request}"]:
        key = hmac.digest(key, part.encode(), "sha256")
    credentials = f"Credential={KEY_ID}/{scope}, SignedHeaders={names}, Signature={key.hex()}"
    return headers | {"authorization": f"AWS4-HMAC-SHA256 {credentials}"}


class S3Server:
    """Put `variables` in a program's environment. Locations are written s3://BUCKET/KEY."""

    def __init__(self, port):
        self.host, self.numbers = f"127.0.0.1:{port}", itertools.count()
        self.variables = {
            "AWS_ENDPOINT_URL": f"http://{self.host}",
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
        }

    def ask(self, method, location, body=b""):
        path = quote(location.removeprefix("s3:/"))
        with contextlib.closing(http.client.HTTPConnection(self.host, timeout=60)) as connection:
            connection.request(method, path, body, signed_headers(method, self.host, path, body))
            response = connection.getresponse()
            return response.status, response.read()

    def put(self, location, content):
        status, answer = self.ask("PUT", location, content)
        assert status == 200, answer

    def get(self, location):
        """None if it is absent."""
        status, content = self.ask("GET", location)
        assert status in (200, 404), content
        return content if status == 200 else None

    def new_folder(self, bucket=BUCKET):
        return f"s3://{bucket}/folder-{next(self.numbers)}"

    def upload(self, folder, bucket=BUCKET):
        """Copies a local folder, and returns the copy's location."""
        location = self.new_folder(bucket)
        for path in folder.rglob("*"):
            if path.is_file():
                self.put(f"{location}/{path.relative_to(folder)}", path.read_bytes())
        return location


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def start(folder, add_cleanup):
    (folder / "s3.json").write_text(json.dumps({"identities": IDENTITIES}))
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    flags = ports | {"ip": "127.0.0.1", "ip.bind": "127.0.0.1", "master.telemetry": "false", "s3.port.iceberg": 0}
    flags |= {"dir": ".", "s3.config": "s3.json", "filer.localSocket": "filer.sock", "s3.localSocket": "s3.sock"}
    flags |= {"master.peers": "none", "volume.max": 100, "master.volumeSizeLimitMB": 64, "volume.minFreeSpace": 0}
    command = [shutil.which("weed"), "server", "-s3", *(f"-{name}={value}" for name, value in flags.items())]
    variables = {"HOME": str(folder), "TMPDIR": str(folder), "AWS_EC2_METADATA_DISABLED": "true"}
    variables["WEED_MASTER_VOLUME_GROWTH_COPY_1"] = "1"  # One volume a bucket is plenty.
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, env=variables, stdout=log, stderr=log)
    for part in ("master", "volume", "filer", "s3"):
        left = Path(f"/tmp/seaweedfs-{part}-grpc-{ports[f'{part}.port.grpc']}.sock")  # No flag moves it.
        add_cleanup(functools.partial(left.unlink, missing_ok=True))
    add_cleanup(process.wait)
    add_cleanup(process.kill)

    server, deadline = S3Server(ports["s3.port"]), time.monotonic() + 120
    for location in (f"s3://{BUCKET}", f"s3://{PUBLIC_BUCKET}", f"s3://{BUCKET}/ready"):
        while True:
            with contextlib.suppress(OSError):
                if server.ask("PUT", location, b"yes" if location.endswith("ready") else b"")[0] in (200, 409):
                    break
            assert process.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()[-3000:]
            time.sleep(0.1)
    return server


@pytest.fixture(scope="session")
def s3_server(pytestconfig, tmp_path_factory):
    """One server, however many modules import this. SeaweedFS 4.18 holds back writes for its first 15 seconds."""
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS (weed) is not installed")
    if STARTED not in pytestconfig.stash:
        pytestconfig.stash[STARTED] = start(tmp_path_factory.mktemp("s3"), pytestconfig.add_cleanup)
    return pytestconfig.stash[STARTED]
