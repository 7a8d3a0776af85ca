"""Checks of arguments, whose errors give the argument's name."""

import difflib
import numbers
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeAlias

from ommat import _core
from ommat.errors import BadInputError

MAX_INT = 2**31 - 1
MAX_SEED = 2**64 - 1

Location: TypeAlias = str | os.PathLike[str]
Checks: TypeAlias = Mapping[str, Callable[[str, Any], object]]


def options(given: Mapping[str, Any], checks: Checks, others: Collection[str] = ()) -> dict[str, Any]:
    """Each as its check returns it, without those that are None."""
    for name in given.keys() - checks.keys():
        near = difflib.get_close_matches(name, [*checks, *others], 1)
        raise TypeError(
            f"there is no option {name!r}; " + (f"try {near[0]!r}" if near else f"use one of {[*checks, *others]}")
        )
    return {name: checks[name](name, value) for name, value in given.items() if value is not None}


def known(given: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Refuses other names, and leaves the values to be checked where they are used."""
    return options(given, dict.fromkeys(names, lambda _, value: value))


def wrong(name: str, value: object, wanted: str) -> BadInputError:
    shown = repr(value)
    return BadInputError(f"{name} is {shown if len(shown) <= 80 else shown[:77] + '...'}; give {wanted}")


def whole(name: str, value: object, least: int, most: int = MAX_INT) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise wrong(name, value, f"a whole number from {least} to {most}")
    return int(value)


def threads(name: str, value: object) -> int:
    return whole(name, value, 1, _core.MAX_THREADS)


def real(name: str, value: object, least: float, most: float) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not least <= float(value) <= most:
        raise wrong(name, value, f"a number from {least:g} to {most:g}")
    return float(value)


def text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise wrong(name, value, "a string")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise wrong(name, value, "text without lone surrogates") from None
    return value


def texts(name: str, values: object) -> list[str]:
    """A lone string counts as a list of one."""
    return [text(name, value) for value in items(name, [values] if isinstance(values, str) else values)]


def items(name: str, values: object) -> list[object]:
    """Of a list, a range, an array or a tensor."""
    values = values.tolist() if hasattr(values, "tolist") else values
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise wrong(name, values, "a list")
    return list(values)


def one_of(name: str, value: object, options: Collection[str]) -> str:
    if not isinstance(value, str) or value.lower() not in options:
        raise wrong(name, value, "one of " + ", ".join(map(repr, options)))
    return value.lower()


def size(name: str, value: object) -> int:
    if not isinstance(value, str):
        return whole(name, value, 0, 2**63 - 1)
    if (count := _core.parse_size(text(name, value))) is None:
        raise wrong(name, value, "a number of bytes, or a size such as '512MiB'")
    return count


def location(name: str, value: object) -> bytes:
    if not isinstance(value, str | os.PathLike) or b"\0" in (encoded := os.fsencode(value)) or not encoded:
        raise wrong(name, value, "a path or a URL")
    return os.path.expanduser(encoded)


def episodes(name: str, value: object) -> list[int]:
    if isinstance(value, str):
        return _core.parse_episode_list(text(name, value))
    return [whole(f"one of {name}", episode, 0, 2**63 - 1) for episode in items(name, value)]


def pages(name: str, value: object) -> str:
    if isinstance(value, str):
        return text(name, value)
    numbers = items(name, value) if isinstance(value, Iterable) else [value]
    if not numbers:
        raise wrong(name, value, "at least one page")
    return ",".join(str(whole(f"one of {name}", page, 1)) for page in numbers)


def flag(name: str, value: object) -> bool:
    if value not in (True, False):
        raise wrong(name, value, "True or False")
    return bool(value)
