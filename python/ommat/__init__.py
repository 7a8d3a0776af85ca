"""Vision-language models over pictures, video and datasets, on ordinary CPUs.

`ommat.ray` and `ommat.torch` are imported when they are first used, so that the rest needs neither library.
"""

import importlib
from types import ModuleType

from ommat._core import VERSION
from ommat.embedding import Embedder, Embeddings, embed
from ommat.errors import BadInputError, ContextExceededError, Error, FailedError, OverloadedError
from ommat.exporting import Export, export
from ommat.labelling import Labels, Prompt, label
from ommat.model import Answer, AnswerStream, Model, Usage, doctags_to_markdown
from ommat.reviewing import Audit, Review, review
from ommat.similar import Hit, duplicates, search
from ommat.stream import FrameStream

__version__ = VERSION
__all__ = [
    "Answer",
    "AnswerStream",
    "Audit",
    "BadInputError",
    "ContextExceededError",
    "Embedder",
    "Embeddings",
    "Error",
    "Export",
    "FailedError",
    "FrameStream",
    "Hit",
    "Labels",
    "Model",
    "OverloadedError",
    "Prompt",
    "Review",
    "Usage",
    "doctags_to_markdown",
    "duplicates",
    "embed",
    "export",
    "label",
    "review",
    "search",
]

_LAZY_MODULES = ("ray", "torch")


def __getattr__(name: str) -> ModuleType:
    if name in _LAZY_MODULES:
        return importlib.import_module(f"ommat.{name}")
    raise AttributeError(f"module 'ommat' has no attribute {name!r}")
