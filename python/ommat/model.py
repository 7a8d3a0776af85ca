"""Asks a vision-language model, in this process or on other servers."""

import json
import os
import secrets
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypedDict, overload

from ommat import _checks, _conversation, _core, _media
from ommat._closing import Closing
from ommat._compat import Self, Unpack
from ommat.errors import BadInputError, Error

_LONGEST_SECONDS = 1e7
# Enough to fill the engine's batches, while a long list holds the media of only so many.
_BATCH_IN_FLIGHT = 32

# A question, or a conversation: messages with a "role", a "content" and any media, the last of them the user's.
Prompt: TypeAlias = str | Sequence[Mapping[str, Any]]


class EmbedderOptions(TypedDict, total=False):
    """How any model runs. Sizes are numbers of bytes, or text such as "512MiB"."""

    precision: Literal["fast", "safe", "f32"] | None
    threads: int | None
    media_memory: int | str | None


class ModelOptions(EmbedderOptions, total=False):
    """How a model that writes text runs."""

    weights: Literal["q8", "q4"] | None
    upstream: str | Sequence[str] | None
    upstream_body: Mapping[str, Any] | str | None  # fields to add to each request; None as a value removes one
    kv_memory: int | str | None
    max_pixels: int | None
    no_drafts: bool | None


class MediaOptions(TypedDict, total=False):
    """Which frames of a video and which pages of a document are taken."""

    fps: float | None
    max_frames: int | None
    start: float | None
    end: float | None
    pages: int | str | Iterable[int] | None  # of each PDF or TIFF, from 1; or "1,3-5"


class AskOptions(MediaOptions, total=False):
    """The options for a question and its answer. None is the same as leaving one out."""

    system: str | None
    detail: Literal["low", "auto", "high"] | None
    max_tokens: int | None
    thinking: bool | None
    max_thinking_tokens: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repetition_penalty: float | None
    seed: int | None
    stop: str | Sequence[str] | None
    keep_special_tokens: bool | None
    markdown: bool | None  # converts each page with a document model, and needs no prompt
    schema: Any  # a JSON Schema as a dict, as JSON text or in a file; or a pydantic model
    choices: Sequence[str] | None


class Question(AskOptions, total=False):
    """The media come before the prompt, in this order. Each may be one thing or a list."""

    images: _media.Picture | Sequence[_media.Picture] | None
    files: _media.File | Sequence[_media.File] | None
    video: _media.File | Sequence[_media.File] | None
    audio: _media.File | Sequence[_media.File] | None


@dataclass(frozen=True)
class Usage:
    prompt_tokens: int
    cached_tokens: int
    media_tokens: int
    completion_tokens: int
    drafted_tokens: int = 0
    accepted_tokens: int = 0  # among those drafted


@dataclass(frozen=True)
class Answer:
    """`probabilities` and `choices_mass` are there for a question with `choices`, if the model can score them."""

    text: str
    finish_reason: str
    usage: Usage
    probabilities: dict[str, float] | None = None
    choices_mass: float | None = None
    notices: tuple[str, ...] = ()  # what was converted, scaled or left out of the media
    reasoning_content: str = ""  # of a thinking model

    @property
    def probability(self) -> float | None:
        """Of the chosen answer, among the choices."""
        return self.probabilities[self.text] if self.probabilities else None

    def json(self) -> Any:
        """The text parsed, for a question with a `schema`."""
        if self.finish_reason == "length":
            raise BadInputError("the answer was cut at max_tokens before its JSON ended; give a higher max_tokens")
        return json.loads(self.text)

    def __str__(self) -> str:
        return self.text


class AnswerStream(Closing):
    """Iterates over an answer's text as it comes. Closing or dropping it cancels the request."""

    def __init__(self, pending: _core.PendingAnswer | _core.PendingMarkdown, choices: Sequence[str]) -> None:
        self._pending = pending
        self._choices = choices

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        if text := self._pending.read():
            return text
        raise StopIteration

    def answer(self) -> Answer:
        """Waits for the end, and gives the whole."""
        for _ in self:
            pass
        whole = self._pending.whole()
        whole["usage"] = Usage(*whole["usage"])
        whole["notices"] = tuple(whole["notices"])
        if "probabilities" in whole:
            whole["probabilities"] = dict(zip(self._choices, whole["probabilities"], strict=True))
        return Answer(**whole)

    def close(self) -> None:
        self._pending.cancel()


class Model(Closing):
    """A Hugging Face name or a folder; or, with `upstream`, a model on OpenAI-compatible servers.

    Any number of threads may ask it at once, and their requests are batched.
    """

    def __init__(
        self, name: _checks.Location | None = None, *, api_key: str | None = None, **options: Unpack[ModelOptions]
    ) -> None:
        key = _checks.text("api_key", api_key or "")
        self._open: _core.OpenModel | None = _core.OpenModel(core_model_options(name, options), key)
        self.name = self._open.name()

    def generate(self, prompt: Prompt | None = None, **question: Unpack[Question]) -> Answer:
        """Asks, and waits for the whole answer."""
        with self.stream(prompt, **question) as stream:
            return stream.answer()

    def stream(self, prompt: Prompt | None = None, **question: Unpack[Question]) -> AnswerStream:
        """Asks, and returns once the media are decoded."""
        options: dict[str, Any] = dict(question)
        return self._ask(prompt, _conversation.take_media(options), options)

    @overload
    def generate_batch(
        self,
        questions: Iterable[Prompt | Mapping[str, Any]],
        *,
        prompt: Prompt | None = None,
        return_errors: Literal[False] = False,
        **shared: Unpack[Question],
    ) -> list[Answer]: ...

    @overload
    def generate_batch(
        self,
        questions: Iterable[Prompt | Mapping[str, Any]],
        *,
        prompt: Prompt | None = None,
        return_errors: bool,
        **shared: Unpack[Question],
    ) -> list[Answer | Error]: ...

    def generate_batch(
        self,
        questions: Iterable[Prompt | Mapping[str, Any]],
        *,
        prompt: Prompt | None = None,
        return_errors: bool = False,
        **shared: Unpack[Question],
    ) -> list[Any]:
        """Asks many questions together, and gives their answers in order.

        Each is a prompt, a conversation, or a dict of `generate`'s arguments, which override the shared ones. With
        `return_errors`, a question that fails has its error in place of its answer, and the others go on.
        """
        if isinstance(questions, str | Mapping) or not isinstance(questions, Iterable):
            raise _checks.wrong("questions", questions, "a list of prompts, of conversations or of dicts of arguments")
        options: dict[str, Any] = dict(shared)
        media = _conversation.take_media(options)
        options["pages"] = checked_ask_options(options).get("pages")  # which may be an iterator
        results: list[Answer | Error | None] = []
        running: deque[tuple[int, AnswerStream]] = deque()

        def fail(place: int, error: Error) -> None:
            results[place] = named = type(error)(f"questions[{place}]: {error}")
            if not return_errors:
                raise named from None

        def finish_oldest() -> None:
            place, stream = running[0]
            try:
                results[place] = stream.answer()
            except Error as error:
                fail(place, error)
            running.popleft()

        try:
            for place, question in enumerate(questions):
                if len(running) == _BATCH_IN_FLIGHT:
                    finish_oldest()
                results.append(None)
                try:
                    own = _arguments_of(question, prompt)
                    own_prompt, own_media = own.pop("prompt"), _conversation.take_media(own)
                    running.append((place, self._ask(own_prompt, media | own_media, options | own)))
                except Error as error:
                    fail(place, error)
            while running:
                finish_oldest()
        finally:
            for _, stream in running:
                stream.close()
        return results

    def _ask(self, prompt: object, media: Mapping[str, list[_media.Given]], options: Mapping[str, Any]) -> AnswerStream:
        if (model := self._open) is None:
            raise BadInputError("the model has been closed; open another")
        checked = checked_ask_options(options)
        markdown = checked.get("markdown", False)
        if markdown and prompt is None:
            prompt = [{"role": "user", "content": []}]
        turns = _conversation.turns(prompt, media)
        if "system" in checked and any(role == "system" for role, _ in turns):
            raise BadInputError("both system and a message with that role are given; leave one out")
        checked.setdefault("seed", secrets.randbits(64))
        ask = model.convert if markdown else model.ask
        return AnswerStream(ask(_core.Asking(**checked), turns), checked.get("choices", []))

    def close(self) -> None:
        """Frees the model's memory and threads, once the answers in progress have been dropped."""
        self._open = None

    def __repr__(self) -> str:
        return f"ommat.Model({self.name!r})"


def doctags_to_markdown(page: str) -> str:
    """One page of a document model's answer, such as the server gives it, as Markdown."""
    return _core.doctags_to_markdown(_checks.text("page", page))


def _arguments_of(question: object, shared_prompt: Prompt | None) -> dict[str, Any]:
    if isinstance(question, Mapping):
        if "role" in question:
            raise BadInputError("this is one message; give its conversation to generate, or put it in a list")
        return {"prompt": shared_prompt, **question}
    # A list of paths would otherwise be asked as text, with no picture.
    if shared_prompt is not None:
        raise _checks.wrong("the question", question, "a dict such as {'images': path}, since the prompt is shared")
    return {"prompt": question}


def _json_text(name: str, value: object) -> str:
    if isinstance(value, str):
        return _checks.text(name, value)
    if not isinstance(value, Mapping):
        raise _checks.wrong(name, value, "a dict, or a JSON object as text")
    try:
        return json.dumps(dict(value))
    except (TypeError, ValueError) as error:
        raise BadInputError(f"{name} is no JSON ({error}); give plain dicts, lists, text and numbers") from None


_MODEL_CHECKS: _checks.Checks = {
    "precision": lambda name, value: _checks.one_of(name, value, ("fast", "safe", "f32")),
    "weights": lambda name, value: _checks.one_of(name, value, ("q8", "q4")),
    "threads": _checks.threads,
    "upstream": _checks.texts,
    "upstream_body": _json_text,
    "media_memory": _checks.size,
    "kv_memory": _checks.size,
    "max_pixels": lambda name, value: _checks.whole(name, value, *_core.MAX_PIXELS_RANGE),
    "no_drafts": _checks.flag,
}


def core_model_options(name: _checks.Location | None, options: Mapping[str, Any]) -> _core.ModelOptions:
    named = {} if name is None else {"name": _checks.location("the model's name", name)}
    return _core.ModelOptions(**named, **_checks.options(options, _MODEL_CHECKS))


def _schema_text(name: str, schema: Any) -> str:
    if hasattr(schema, "model_json_schema"):
        schema = schema.model_json_schema()
    if isinstance(schema, os.PathLike) or (isinstance(schema, str) and not schema.lstrip().startswith("{")):
        try:
            return json.dumps(json.loads(Path(schema).read_bytes()))
        except (OSError, ValueError) as error:
            raise BadInputError(f"{name}: {schema} is no readable JSON file ({error}); give a dict or a file") from None
    if not isinstance(schema, str | Mapping):
        raise _checks.wrong(name, schema, "a JSON Schema as a dict, as text or in a file")
    return _json_text(name, schema)


def _choices(name: str, values: object) -> list[str]:
    if len(choices := _checks.texts(name, values)) < 2:
        raise _checks.wrong(name, values, "a list of two or more")
    return choices


_ASK_CHECKS: _checks.Checks = {
    "system": _checks.text,
    "detail": lambda name, value: _checks.one_of(name, value, ("low", "auto", "high")),
    "max_tokens": lambda name, value: _checks.whole(name, value, 1),
    "thinking": _checks.flag,
    "max_thinking_tokens": lambda name, value: _checks.whole(name, value, 1),
    "temperature": lambda name, value: _checks.real(name, value, 0, _core.MAX_TEMPERATURE),
    "top_k": lambda name, value: _checks.whole(name, value, 0),
    "top_p": lambda name, value: _checks.real(name, value, 0, 1),
    "min_p": lambda name, value: _checks.real(name, value, 0, 1),
    "repetition_penalty": lambda name, value: _checks.real(name, value, *_core.REPETITION_PENALTY_RANGE),
    "seed": lambda name, value: _checks.whole(name, value, 0, _checks.MAX_SEED),
    "stop": _checks.texts,
    "keep_special_tokens": _checks.flag,
    "markdown": _checks.flag,
    "schema": _schema_text,
    "choices": _choices,
    "fps": lambda name, value: _checks.real(name, value, 0.001, 1000),
    "max_frames": lambda name, value: _checks.whole(name, value, 1, _core.MAX_VIDEO_FRAMES),
    "start": lambda name, value: _checks.real(name, value, 0, _LONGEST_SECONDS),
    "end": lambda name, value: _checks.real(name, value, 0, _LONGEST_SECONDS),
    "pages": _checks.pages,
}


def checked_ask_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """AskOptions as `_core.Asking` takes them."""
    checked = _checks.options(options, _ASK_CHECKS, _conversation.MEDIA)
    if "schema" in checked and "choices" in checked:
        raise BadInputError("both schema and choices are given; leave one out")
    return checked
