"""What the tests of the official clients share."""

import base64
import io
import json
import queue
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import openai
from PIL import Image
from servers import PATIENCE

# A schema that admits only one object, so that even random weights must write it.
FIXED = {
    "type": "object",
    "properties": {"city": {"type": "string", "enum": ["Zürich"]}},
    "required": ["city"],
    "additionalProperties": False,
}
WEATHER = {"name": "weather", "description": "Looks it up.", "parameters": FIXED, "strict": True}


def client_of(server, key="none"):
    """An official client that validates every response and event against its types."""
    return openai.OpenAI(
        base_url=f"{server.url}/v1", api_key=key, max_retries=0, timeout=PATIENCE, _strict_response_validation=True
    )


def picture(seed):
    file = io.BytesIO()
    Image.fromarray(np.random.RandomState(seed).randint(0, 256, (30, 40, 3), np.uint8)).save(file, "PNG")
    return file.getvalue()


def data_url(content):
    return "data:image/png;base64," + base64.b64encode(content).decode()


@contextmanager
def scripted_site():
    """Serves pictures at /N.png, and is an upstream that says each text put into `script` as it comes.

    None ends the answer, and an exception fails it.
    """

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def begin(self, content_type):
            self.send_response(200)
            self.send_header("content-type", content_type)
            self.end_headers()

        def event(self, data):
            self.wfile.write(f"data: {data if isinstance(data, str) else json.dumps(data)}\n\n".encode())

        def chunk(self, delta, reason=None):
            self.event({"id": "c", "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]})

        def do_GET(self):
            if self.path.endswith(".png"):
                self.begin("image/png")
                self.wfile.write(picture(int(self.path[1:-4])))
            else:
                self.begin("application/json")
                self.wfile.write(b'{"object": "list", "data": [{"id": "maker/scripted"}]}')

        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.begin("text/event-stream")
            while isinstance(step := site.script.get(), str):
                self.chunk({"content": step})
            if step is None:
                self.chunk({}, "stop")
                self.event("[DONE]")
            else:
                self.event({"error": {"message": str(step)}})

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        site.url = f"http://127.0.0.1:{site.server_port}"
        site.script = queue.Queue()
        site.say = lambda *steps: [site.script.put(step) for step in steps]
        threading.Thread(target=site.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield site
        finally:
            site.shutdown()
