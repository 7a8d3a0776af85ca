"""Turns a prompt, or a list of messages, into the roles and parts that `_core` takes."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from ommat import _checks, _media
from ommat.errors import BadInputError

MEDIA = ("images", "files", "video", "audio")
_ROLES = ("system", "user", "assistant")

Part: TypeAlias = str | _media.Given
Turn: TypeAlias = tuple[str, list[Part]]


def take_media(arguments: dict[str, Any], prefix: str = "") -> dict[str, list[_media.Given]]:
    """Removes those that are there from `arguments`."""
    return {key: _media.given(prefix + key, arguments.pop(key)) for key in MEDIA if key in arguments}


def turns(prompt: object, media: Mapping[str, list[_media.Given]]) -> list[Turn]:
    """`media` go before the last question."""
    if isinstance(prompt, str):
        found: list[Turn] = [("user", [_checks.text("prompt", prompt)])]
    elif isinstance(prompt, Sequence) and prompt and all(isinstance(message, Mapping) for message in prompt):
        found = [_turn(f"prompt[{place}]", dict(message)) for place, message in enumerate(prompt)]
    else:
        raise _checks.wrong("prompt", prompt, "a string or a list of messages; generate_batch takes many questions")
    role, parts = found[-1]
    if role != "user":
        raise BadInputError(f"the conversation ends with the role {role!r}; end it with the user's question")
    parts[:0] = _in_order(media)
    return found


def _in_order(media: Mapping[str, list[_media.Given]]) -> list[Part]:
    return [one for key in MEDIA for one in media.get(key, [])]


def _turn(name: str, message: dict[str, Any]) -> Turn:
    role = _checks.one_of(f"{name}['role']", message.pop("role", None), _ROLES)
    parts = _in_order(take_media(message, f"{name}'s "))
    content = message.pop("content", [] if parts else None)
    if unknown := [key for key, value in message.items() if value is not None]:
        raise BadInputError(f"{name} has the key {unknown[0]!r}; use only {['role', 'content', *MEDIA]}")
    if isinstance(content, list | tuple):
        parts += [_part(f"{name}['content'][{place}]", part) for place, part in enumerate(content)]
    else:
        parts.append(_checks.text(f"{name}['content']", content))
    if role != "user" and not all(isinstance(part, str) for part in parts):
        raise BadInputError(f"{name} has media and the role {role!r}; put them in a user's message")
    return role, parts


def _part(name: str, part: object) -> Part:
    """Text, or a part as OpenAI's API or transformers writes it."""
    if isinstance(part, str):
        return _checks.text(name, part)
    if isinstance(part, Mapping):
        kind = part.get("type")
        if kind == "text":
            return _checks.text(name, part.get("text"))
        values = [part[key] for key in part.keys() - {"type"} if part[key] is not None]
        if kind in ("image", "image_url", "video", "video_url", "audio") and len(values) == 1:
            (value,) = values
            if isinstance(value, Mapping) and value.keys() != {"url"}:
                raise _checks.wrong(name, part, "only a 'url', and options such as detail as arguments of the call")
            return _media.one(name, value["url"] if isinstance(value, Mapping) else value)
    raise _checks.wrong(name, part, "text, {'type': 'text', 'text': ...} or {'type': 'image', 'image': ...}")
