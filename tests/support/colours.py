"""Pictures whose class is their colour, which even a random embedder can learn, and a judge that is scripted."""

import base64
import io
import json

import numpy as np
from labelling import say
from PIL import Image

COLOURS = ("red", "green", "blue")
CHOICES = ",".join(COLOURS)


def colour_of(number):
    return COLOURS[number % 3]


def write_colours(folder, numbers):
    """Class folders. A picture's first pixel holds its number."""
    for number in numbers:
        pixels = np.random.RandomState(number).randint(0, 60, (24, 24, 3), np.uint8)
        pixels[..., number % 3] += 180
        pixels[0, 0] = (*divmod(number, 256), 0)
        (folder / colour_of(number)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / colour_of(number) / f"{number:04}.png")
    return folder


def number_in(call):
    """None for a request with which a job checks the server's health."""
    content = call.body["messages"][-1]["content"]
    if not isinstance(content, list) or "image_url" not in content[0]:
        return None
    file = io.BytesIO(base64.b64decode(content[0]["image_url"]["url"].partition(",")[2]))
    high, low, last = Image.open(file).convert("RGB").getpixel((0, 0))
    return None if last else 256 * high + low


def judge(answer_for=colour_of, certainty=0.98):
    """A script for a mock upstream. Without a certainty it answers as a server that cannot score choices."""

    def script(call):
        answer = answer_for(number_in(call) or 0)
        if certainty is None:
            return say(call, json.dumps({"answer": answer}))
        probabilities = {colour: certainty if colour == answer else (1 - certainty) / 2 for colour in COLOURS}
        return say(call, answer, ommat_choices={"probabilities": probabilities, "choices_mass": 0.75})

    return script
