"""One value of the file, read by the type that the schema wants rather than by YAML's guess."""

import math
import re
from typing import Any
from urllib.parse import urlsplit

from msgspec import inspect

BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PART = re.compile(r"(\d+(?:\.\d+)?)\s*(ms|s|m|h|d)\s*")


def read_scalar(text: str, wanted: inspect.Type, extra: dict[Any, Any]) -> object:
    """Raises ValueError with words that complete "<key> ..."."""
    if isinstance(wanted, inspect.BoolType):
        return _choice(text, BOOLEANS, "true or false")
    if isinstance(wanted, inspect.EnumType):
        members = {str(member.value): member for member in wanted.cls}
        return _choice(text, members, "one of " + ", ".join(members))
    if isinstance(wanted, inspect.LiteralType):
        values = {str(value): value for value in wanted.values}
        return _choice(text, values, "one of " + ", ".join(values))
    if isinstance(wanted, inspect.IntType | inspect.FloatType):
        number = parse_duration(text) if extra.get("duration") else _number(text, wanted)
        _check_range(number, wanted, " s" if extra.get("duration") else "")
        return number
    if isinstance(wanted, inspect.StrType):
        _check_text(text, wanted)
        if extra.get("url"):
            _check_url(text)
        return text
    raise ValueError("must be a mapping of keys to values")


def parse_duration(text: str) -> float:
    spelt = text.strip().lower()
    if re.fullmatch(r"-?\d+(\.\d+)?", spelt):
        return float(spelt)
    if not spelt or len(spelt) > 40 or _DURATION_PART.sub("", spelt):
        raise ValueError(f"must be a time such as 30, 30s, 5m or 1h30m, not {text[:40]!r}")
    return sum(float(amount) * _UNITS[unit] for amount, unit in _DURATION_PART.findall(spelt))


def _choice(text: str, choices: dict[str, Any], described: str) -> object:
    for name, value in choices.items():
        if name.lower() == text.strip().lower():
            return value
    raise ValueError(f"must be {described}, not {text[:40]!r}")


def _number(text: str, wanted: inspect.IntType | inspect.FloatType) -> float:
    whole = isinstance(wanted, inspect.IntType)
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if math.isfinite(number) and (number.is_integer() or not whole):
        return int(number) if whole else number
    hint = "; the decimal mark is a point, and thousands take none" if "," in text else ""
    raise ValueError(f"must be a {'whole ' if whole else ''}number with no unit, not {text[:40]!r}{hint}")


def _check_range(number: float, wanted: inspect.IntType | inspect.FloatType, unit: str) -> None:
    if wanted.gt is not None and number <= wanted.gt:
        raise ValueError(f"must be more than {wanted.gt}{unit}")
    if wanted.ge is not None and number < wanted.ge:
        raise ValueError(f"must be at least {wanted.ge}{unit}")
    if wanted.lt is not None and number >= wanted.lt:
        raise ValueError(f"must be less than {wanted.lt}{unit}")
    if wanted.le is not None and number > wanted.le:
        share = "; it is a share, so 70% is 0.7" if wanted.le == 1 else ""
        raise ValueError(f"must be at most {wanted.le}{unit}{share}")
    if wanted.multiple_of is not None and number % wanted.multiple_of:
        raise ValueError(f"must be a multiple of {wanted.multiple_of}")


def _check_text(text: str, wanted: inspect.StrType) -> None:
    if "\0" in text:
        raise ValueError("must not hold a NUL character")
    if len(text) < (wanted.min_length or 0):
        raise ValueError("must not be empty" if not text else f"must be at least {wanted.min_length} characters")
    if wanted.max_length is not None and len(text) > wanted.max_length:
        raise ValueError(f"must be at most {wanted.max_length} characters")
    if wanted.pattern is not None and not re.search(wanted.pattern, text):
        raise ValueError(f"must match {wanted.pattern}")


def _check_url(text: str) -> None:
    # The text is never echoed: a URL may hold a password.
    try:
        parts = urlsplit(text)
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if not valid or any(char.isspace() for char in text):
        raise ValueError("must be a URL that starts with http:// or https://")
