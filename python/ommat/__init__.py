"""Vision-language models over pictures, video and datasets, on ordinary CPUs.

`ommat.torch` is imported when it is first used, so that the rest needs no torch.
"""

import importlib
from types import ModuleType

from ommat._core import VERSION
from ommat.errors import BadInputError, ContextExceededError, Error, FailedError, OverloadedError
from ommat.model import Answer, AnswerStream, Model, Usage
from ommat.stream import FrameStream

__version__ = VERSION
__all__ = [
    "Answer",
    "AnswerStream",
    "BadInputError",
    "ContextExceededError",
    "Error",
    "FailedError",
    "FrameStream",
    "Model",
    "OverloadedError",
    "Usage",
]

_LAZY_MODULES = ("torch",)


def __getattr__(name: str) -> ModuleType:
    if name in _LAZY_MODULES:
        return importlib.import_module(f"ommat.{name}")
    raise AttributeError(f"module 'ommat' has no attribute {name!r}")
