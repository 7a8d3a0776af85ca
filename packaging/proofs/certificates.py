"""Moves a certificate through the places where systems keep theirs: certificates.py INPUTS

It overwrites the system's own, so it runs only in the Debian root that packaging/check makes.
"""

import functools
import http.server
import shutil
import ssl
import subprocess
import sys
import threading
from pathlib import Path

assert Path("/disposable").exists(), __doc__
inputs = Path(sys.argv[1])
request = (
    "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key -out own"
)
subprocess.run(request.split(), check=True, capture_output=True)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("own", "key")
handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=str(inputs))
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
server.socket = context.wrap_socket(server.socket, server_side=True)
threading.Thread(target=server.serve_forever, daemon=True).start()


def fetch() -> subprocess.CompletedProcess[str]:
    command = [str(Path(sys.executable).with_name("ommat")), "generate", "--model", f"{inputs}/models/vision"]
    command += ["--image", f"https://127.0.0.1:{server.server_port}/example.png", "--max-tokens", "1", "What?"]
    return subprocess.run(command, capture_output=True, text=True, errors="replace")


assert "SSL_CERT_FILE" in fetch().stderr, "an unknown certificate was trusted"
shutil.rmtree("/etc/ssl/certs")
assert "SSL_CERT_FILE" in fetch().stderr, "with no certificates, any was trusted"
Path(sys.prefix, "conda-meta").mkdir()
for place in ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", f"{sys.prefix}/ssl/cacert.pem"):
    Path(place).parent.mkdir(parents=True)
    shutil.copy("own", place)
    done = fetch()
    assert done.returncode == 0, (place, done.stderr)
    Path(place).unlink()
print("certificates are found where Debian, Red Hat and conda keep them")
