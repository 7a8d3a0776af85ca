"""The conversations that Qwen and Gemma 4 are checked on. scripts/make_family_references.py asks the oracle."""

from dataclasses import dataclass, field

import numpy as np

TOKENS = 6
VIDEO_FPS = 10
CHOICES = ["7", "42"]  # scored after the conversation "wide"
SMOLVLM_VIDEO = (96, 64, 20)


@dataclass(frozen=True)
class Conversation:
    turns: list  # a role, then its parts: a text, (width, height) for a picture or (width, height, frames) for a video
    detail: str = "high"
    qwen: dict = field(default_factory=dict)  # what the oracle's image processor must be told to match the detail
    gemma: dict = field(default_factory=dict)


def at_most(tokens):
    return {"size": {"shortest_edge": 256, "longest_edge": tokens * 64}}


FIRST_TURN = [("system", "be brief"), ("user", (90, 70), "what is the thing?")]
CONVERSATIONS = {
    "wide": Conversation([("user", (203, 45), "what is it?")]),
    "tall": Conversation([("user", (36, 140), "what is it?")]),
    "tiny": Conversation([("user", (5, 2), "what is it?")]),
    "sliver": Conversation([("user", (2, 380), "what is it?")], "low", at_most(64), {"max_soft_tokens": 70}),
    "large": Conversation([("user", (400, 300), "what is it?")], "auto", at_most(1024)),
    "small": Conversation([("user", (130, 100), "what is it?")], "auto", {}, {"max_soft_tokens": 140}),
    "two-pictures": Conversation([("user", "this", (64, 48), (64, 48), "and", (40, 72))]),
    "video": Conversation([("user", (96, 64, 37), "what is the change?")]),
    "video-and-picture": Conversation([("user", (24, 40, 12), "and", (50, 30))]),
    "first-turn": Conversation(FIRST_TURN),
    "second-turn": Conversation([*FIRST_TURN, ("assistant", "the sea"), ("user", (30, 50), "and this?")]),
    "long": Conversation([("user", "the sky is blue, and " * 12)]),
}
MODELS = ["qwen", "qwen3.5", "gemma-edge", "gemma-dense"]
CASES = [(model, name) for model in MODELS for name in CONVERSATIONS]


def pixels(width, height, frames=None):
    time, y, x = np.mgrid[: frames or 1, :height, :width]
    channels = [x * 255 // width, ((x + 3 * time) // 11 + y // 7) % 2 * 255, (x * x + 3 * y * y + 99 * time) // 9 % 256]
    stack = np.stack(channels, -1).astype(np.uint8)
    return stack if frames else stack[0]
