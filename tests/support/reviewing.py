"""For tests of `review`: tinted pictures, an upstream that takes blue ones for red, and the means to review its job."""

import contextlib
import csv
import http.client
import json
import os
import subprocess
from urllib.parse import urlencode

from labelling import SIZE, Job, number_of, say
from PIL import Image
from robot_datasets import draw_index
from servers import PATIENCE, Answer

TINTS = {"red": (255, 0), "blue": (0, 255), "green": (0, 0)}
CHOICES = list(TINTS)
OFFLINE = {"HF_HUB_OFFLINE": "1"}


def truth(number):
    return CHOICES[number % 3]


def name(number):
    return f"{number:03}.png"


def tinted(number, tint):
    """Its green channel shows the number."""
    pixels = draw_index(number, 0, SIZE)
    pixels[..., 0], pixels[..., 2] = TINTS[tint]
    return pixels


def write_tinted(path, number):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(tinted(number, truth(number))).save(path)


def say_choice(call, choice, probability):
    shares = dict.fromkeys(CHOICES, (1 - probability) / 2) | {choice: probability}
    say(call, choice, ommat_choices={"probabilities": shares, "choices_mass": 1})


def take_blue_for_red(call):
    """The higher a picture's number, the surer the answer."""
    number = number_of(call) or 0
    say_choice(call, truth(number).replace("blue", "red"), 0.5 + number / 256)


class ReviewedJob(Job):
    def __init__(self, program, out):
        super().__init__(program, out)
        self.photos = out.with_name("photos")
        self.mock.script = take_blue_for_red

    def label(self, count=0, *flags, **options):
        for number in range(count):
            write_tinted(self.photos / name(number), number)
        return self.run(self.photos, "--choices", ",".join(CHOICES), *flags, **options)

    def review(self, *flags, code=0):
        command = [self.program, "review", self.out, *map(str, flags)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, env=os.environ | OFFLINE)
        assert done.returncode == code, done.stderr
        return done

    def next(self, count, *flags):
        return json.loads(self.review("--next", count, "--json", *flags).stdout)

    def correct(self, rows, *flags, header=("id", "answer"), embeds=False, code=0):
        table = self.out.with_name("corrections.csv")
        with table.open("w", newline="") as file:
            csv.writer(file).writerows([header, *(rows.items() if isinstance(rows, dict) else rows)])
        return self.review("--corrections", table, *flags, *([] if embeds else ["--no-embed"]), code=code)

    def checks(self):
        """A person's answers in labels.parquet."""
        return {row["id"]: row["answer"] for row in self.table().to_pylist() if row["answered_by"] == "person"}

    @contextlib.contextmanager
    def serving(self, *flags):
        """Kills the server at the end."""
        command = [self.program, "review", self.out, "--port", "0", *map(str, flags)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | OFFLINE) as process:
            try:
                yield ReviewServer(process)
            finally:
                process.kill()


class ReviewServer:
    def __init__(self, process):
        self.process = process
        self.url = process.stdout.readline().strip()
        self.session = ""
        self.session = self.ask("/api/summary").json()["session"]

    def ask(self, path, body=None, headers=None, **query):
        sent = ({} if body is None else {"content-type": "application/json"}) | (headers or {})
        with contextlib.closing(http.client.HTTPConnection(self.url[len("http://") :], timeout=PATIENCE)) as connection:
            target = f"{path}?{urlencode({'session': self.session} | query)}"
            connection.request(
                "GET" if body is None else "POST", target, None if body is None else json.dumps(body), sent
            )
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())
