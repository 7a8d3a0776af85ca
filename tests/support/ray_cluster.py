"""A real Ray cluster whose nodes are processes on loopback, and which reports nothing to anyone."""

import contextlib
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

VARIABLES = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # or Ray swaps 127.0.0.1 for the machine's outer address
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_enable_metrics_collection": "false",
    "RAY_enable_worker_prestart": "false",
    "RAY_health_check_initial_delay_ms": "1000",
    "RAY_health_check_period_ms": "1000",
    "SPT_NOENV": "1",  # or a worker's title overwrites the environment by which it is found
}
# Even with statistics and the dashboard off, the head's API server asks the clouds' metadata services where it runs.
START = """
import json, signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams
assert Node.start_api_server
Node.start_api_server = lambda *_, **__: None
settings = json.loads(sys.argv[1])
node = Node(RayParams(**settings), head="gcs_address" not in settings, spawn_reaper=False)
print("Ray runtime started")
signal.pause()
"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def processes() -> list[tuple[int, str, bytes]]:
    """Each one's id, command line and environment."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            command = (folder / "cmdline").read_text(errors="replace")
            found.append((int(folder.name), command, (folder / "environ").read_bytes()))
    return found


class Cluster:
    """A driver needs `variables` in its environment."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="ray-"))  # short, as it holds sockets
        self.address = f"127.0.0.1:{free_port()}"
        self.variables = VARIABLES | dict(variables)
        self.nodes: list[subprocess.Popen[bytes]] = []

    def add_node(self, cpus: int = 1) -> None:
        """The first node added is the head."""
        head = {"gcs_server_port": int(self.address.split(":")[1]), "include_dashboard": False, "no_monitor": True}
        settings: dict[str, object] = {"num_cpus": cpus, "node_ip_address": "127.0.0.1", "temp_dir": str(self.folder)}
        settings |= {"object_store_memory": 300_000_000, "include_log_monitor": False, "dashboard_agent_listen_port": 0}
        settings |= {"gcs_address": self.address} if self.nodes else head
        log = self.folder / f"node-{len(self.nodes)}.log"
        variables = (
            os.environ | self.variables | {"OMMAT_TEST_NODE": self._mark(len(self.nodes)), "PYTHONUNBUFFERED": "1"}
        )
        with log.open("wb") as file:
            command = [sys.executable, "-c", START, json.dumps(settings)]
            node = subprocess.Popen(command, env=variables, stdout=file, stderr=file, start_new_session=True)
        self.nodes.append(node)
        deadline = time.monotonic() + 180
        while "Ray runtime started" not in log.read_text():
            if node.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(log.read_text())
            time.sleep(0.1)

    def workers(self, node: int) -> list[int]:
        """The processes on that node which are asking about items."""
        return self._processes_of(node, "ray::JobWorker.run")

    def kill_node(self, node: int) -> None:
        for pid in self._processes_of(node):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.nodes[node].wait()

    def close(self) -> None:
        for node in reversed(range(len(self.nodes))):
            self.kill_node(node)
        shutil.rmtree(self.folder, ignore_errors=True)

    def _mark(self, node: int) -> str:
        return f"{self.folder}/{node}/"

    def _processes_of(self, node: int, title: str = "") -> list[int]:
        mark = self._mark(node).encode()
        return [pid for pid, command, variables in processes() if mark in variables and command.startswith(title)]
