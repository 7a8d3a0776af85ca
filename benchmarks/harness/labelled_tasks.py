"""Small labelling tasks whose right answers are known, each as a folder of class folders."""

import json
import random
from dataclasses import dataclass
from pathlib import Path

import av
from PIL import Image, ImageDraw

ITEMS = 100
COLOURS = ("red", "green", "blue", "orange", "purple", "black")
SHAPES = ("circle", "square", "triangle")


@dataclass(frozen=True)
class Task:
    name: str
    folder: Path
    choices: list[str]
    question: str = "Which of these is shown"

    @property
    def prompt(self) -> str:
        return f"{self.question}: {', '.join(self.choices)}? Answer briefly."

    def truth(self) -> dict[str, str]:
        """The right answer for each id."""
        return {f"{file.parent.name}/{file.name}": file.parent.name for file in sorted(self.folder.glob("*/*"))}


def save(picture: Image.Image, folder: Path, answer: str, number: int) -> None:
    (folder / answer).mkdir(parents=True, exist_ok=True)
    picture.save(folder / answer / f"{number:03}.png")


def garments(samples: Path) -> Task:
    folder = samples / "clothing-512"
    return Task("clothing-512", folder, sorted(path.name for path in folder.iterdir() if path.is_dir()))


def shrunken_garments(samples: Path, folder: Path) -> Task:
    whole = garments(samples)
    for number, name in enumerate(random.Random(0).sample(list(whole.truth()), ITEMS)):
        picture = Image.open(whole.folder / name).convert("RGB").resize((24, 32), Image.Resampling.LANCZOS)
        save(picture, folder, name.partition("/")[0], number)
    return Task("garments at 24x32", folder, whole.choices)


def robot_frames(samples: Path, folder: Path) -> Task:
    """What a simulated robot is to pick up, as its dataset's task sentences say."""
    dataset = samples / "lerobot-v20-gr1-picknplace"
    episodes = [json.loads(line) for line in (dataset / "meta" / "episodes.jsonl").read_text().splitlines()]
    things = [episode["tasks"][0].removeprefix("pick the ").partition(" from ")[0] for episode in episodes]
    for episode, thing, video in zip(episodes, things, sorted(dataset.glob("videos/*/*/*.mp4")), strict=True):
        step = -(-episode["length"] * len(episodes) // ITEMS)
        with av.open(str(video)) as container:
            for number, frame in enumerate(container.decode(video=0)):
                if number % step == 0:
                    save(frame.to_image(), folder, thing, number)
    return Task("robot frames", folder, things)


def drawing(shapes: list[tuple[str, str]], generator: random.Random) -> Image.Image:
    """Up to four (shape, colour), each in a quarter of its own."""
    picture = Image.new("RGB", (256, 256), "white")
    pen = ImageDraw.Draw(picture)
    for (shape, colour), quarter in zip(shapes, generator.sample(range(4), len(shapes)), strict=True):
        radius = generator.randint(20, 50)
        x, y = (128 * half + generator.randint(radius, 128 - radius) for half in divmod(quarter, 2))
        if shape == "circle":
            pen.circle((x, y), radius, colour)
        else:
            pen.regular_polygon((x, y, radius), 4 if shape == "square" else 3, fill=colour)
    return picture


def drawn_shapes(folder: Path) -> Task:
    generator = random.Random(1)
    for number in range(ITEMS):
        shape = generator.choice(SHAPES)
        shapes = [(shape, generator.choice(COLOURS)) for _ in range(generator.randint(1, 3))]
        save(drawing(shapes, generator), folder, shape, number)
    return Task("drawn shapes", folder, list(SHAPES))


def drawn_yes_or_no(folder: Path) -> Task:
    """The choices mean nothing without the question, so zero-shot answers are noise."""
    generator = random.Random(2)
    for number in range(ITEMS):
        shapes = [(generator.choice(SHAPES), generator.choice(COLOURS)) for _ in range(generator.randint(2, 4))]
        is_red = any(colour == "red" for _, colour in shapes)
        save(drawing(shapes, generator), folder, "yes" if is_red else "no", number)
    return Task("drawn, yes or no", folder, ["yes", "no"], "Is any shape red")
