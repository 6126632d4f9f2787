"""Sizes and durations as people write them."""

import math
import re

_NUMBER = r"(\d+\.?\d*|\.\d+)"
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_SPAN = rf"{_NUMBER}\s*(ms|min|s|m|h|d)\s*"


def parse_size(value: object) -> int:
    """Return the bytes in a number or in text such as "2G". K, M, G and T are powers of 1024."""
    number = value
    if isinstance(value, str) and (
        match := re.fullmatch(rf"{_NUMBER}\s*(?:([kmgt])i?)?b?", value.strip().lower())
    ):
        number = float(match[1]) * 1024 ** " kmgt".index(match[2] or " ")
    return math.ceil(_positive(number, f"{value!r} is not a size such as '500M' or '2G'"))


def parse_duration(value: object) -> float:
    """Return the seconds in a number or in text such as "90s", "1h30m" or "01:30:00"."""
    number = value
    if isinstance(value, str):
        text = value.strip().lower()
        if re.fullmatch(_NUMBER, text):
            number = float(text)
        elif re.fullmatch(f"(?:{_SPAN})+", text):
            number = sum(float(count) * _SECONDS[unit] for count, unit in re.findall(_SPAN, text))
        elif clock := re.fullmatch(r"(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)", text):
            days, hours, minutes, seconds = map(int, clock.groups("0"))
            number = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    return _positive(number, f"{value!r} is not a duration such as '90s', '10m' or '1h30m'")


def _positive(number: object, complaint: str) -> float:
    if isinstance(number, bool) or not isinstance(number, int | float):
        raise ValueError(complaint)
    if not 0 < number < math.inf:
        raise ValueError(f"{complaint}: it must be above zero and finite")
    return float(number)
