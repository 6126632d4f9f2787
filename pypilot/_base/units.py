"""Sizes and durations as people write them. Whatever is printed can be parsed again."""

import math
import re

_SIZES: dict[str, float] = {"B": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40}
_DURATIONS = {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1, "min": 60, "h": 3600, "d": 86400}
_SECONDS = _DURATIONS | {"us": 1e-6, "m": 60}
_NUMBER = r"(\d+\.?\d*|\.\d+)"
_SPAN = rf"{_NUMBER}\s*({'|'.join(_SECONDS)})\s*"


def format_size(count: float) -> str:
    """Return a number of bytes to about three digits, such as "512 B" or "1.5 GiB"."""
    return _in_units(count, _SIZES, "B")


def format_duration(seconds: float) -> str:
    """Return a time to about three digits, such as "250 µs", "42 s" or "1.5 h"."""
    return _in_units(seconds, _DURATIONS, "s")


def _in_units(amount: float, units: dict[str, float], plain: str) -> str:
    if not amount or not math.isfinite(amount):
        return f"{amount:z.0f} {plain}"
    # What would be rounded up to a whole unit counts as one.
    fitting = [name for name, size in units.items() if abs(amount) >= 0.9995 * size]
    name = fitting[-1] if fitting else next(iter(units))
    count = amount / units[name]
    return f"{count:{'.3g' if 0.001 <= abs(count) < 100 else 'z.0f'}} {name}"


def parse_size(value: object) -> int:
    """Return the bytes in a number or in text such as "2G". K, M, G and T are powers of 1024.

    Raises ValueError for anything else, and for a size that is not above zero.
    """
    number = value
    if isinstance(value, str) and (
        match := re.fullmatch(rf"{_NUMBER}\s*(?:([kmgt])i?)?b?", value.strip().lower())
    ):
        number = float(match[1]) * 1024 ** " kmgt".index(match[2] or " ")
    return math.ceil(_positive(number, f"{value!r} is not a size such as '500M' or '2G'"))


def parse_duration(value: object) -> float:
    """Return the seconds in a number or in text such as "90s", "1h30m" or "01:30:00".

    Raises ValueError for anything else, and for a time that is not above zero.
    """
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
