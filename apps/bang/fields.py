"""The database's columns, and what the text of a cell means."""

import functools
import re
import unicodedata
from collections.abc import Mapping
from typing import NamedTuple

# Every edition has its columns in this order. Only the later ones have the last.
COLUMNS = (
    *("C_YEAR", "C_MNTH", "C_WDAY", "C_HOUR", "C_SEV", "C_VEHS"),
    *("C_CONF", "C_RCFG", "C_WTHR", "C_RSUR", "C_RALN", "C_TRAF"),
    *("V_ID", "V_TYPE", "V_YEAR"),
    *("P_ID", "P_SEX", "P_AGE", "P_PSN", "P_ISEV", "P_SAFE", "P_USER"),
    "C_CASE",
)
COLLISION_COLUMNS = COLUMNS[:12]
VEHICLE_COLUMNS = COLUMNS[12:15]
_FRENCH = (
    *("C_ANNÉE", "C_MOIS", "C_JSEM", "C_HEURE", "C_GRAVITÉ", "C_VÉH"),
    *("C_CFG", "C_CFGR", "C_MÉTEO", "C_ÉCHSÉ", "C_TRAR", "C_CIRC"),
    *("V_ID", "V_TYPE", "V_ANNÉE"),
    *("P_ID", "P_SEXE", "P_ÂGE", "P_LOCP", "P_ISEV", "P_SÉCURITÉ", "P_USAG"),
    "C_CAS",
)

INVALID = 0
MAN, WOMAN = 1, 2
KILLED = 3
OTHER_ROAD = 13
PEDESTRIANS = 99
UNKNOWN_PERSON = 256
ALL_YEARS = 9999
YEARS = range(1000, ALL_YEARS)

_MOST_DIGITS = 40
_WHOLE_NUMBER = re.compile(r"([0-9]{1,40})(?:\.0*|,0+)?")
_SCIENTIFIC = re.compile(r"([0-9])(?:[.,]([0-9]*))?([eE])\+([0-9]{1,3})")
_GROUPED = re.compile(r"[0-9]{1,3}([,.'\s])[0-9]{3}(?:\1[0-9]{3})*")
_UNKNOWN = re.compile(r"U+|N+|X+|\*+|0?")


def canonical(cell: str) -> str:
    """Return the one spelling of a cell: `1` for `01`, `1.0` and ` 1 `; `UU` for `uu`."""
    text = cell.strip().lstrip("\ufeff")
    if number := _WHOLE_NUMBER.fullmatch(text):
        return str(int(number[1]))
    if (number := _SCIENTIFIC.fullmatch(text)) and (digits := _exact(*number.groups(""))):
        return digits
    text = text.upper()
    # What R and NumPy write for an empty cell.
    return "" if text in ("NA", "NAN") else text


def _exact(first: str, decimals: str, letter: str, exponent: str) -> str | None:
    """Return the digits of a whole number in scientific notation, unless some may be lost."""
    places = int(exponent)
    # R writes 100000 as 1e+05, whereas a spreadsheet's 2.02E+03 could be any of ten years.
    complete = len(decimals) >= places or places == 1 or (letter == "e" and not decimals)
    if not complete or decimals[places:].strip("0"):
        return None
    return str(int(first + decimals[:places].ljust(places, "0")))


def case_number(cell: str) -> str:
    """Return C_CASE in its one spelling; empty unless it is a whole number."""
    text = cell if cell.isdigit() else canonical(cell)
    if not text.isdigit() and (grouped := _GROUPED.fullmatch(text)):
        text = text.replace(grouped[1], "")
    digits = text.lstrip("0") or text[:1]
    return digits if digits.isascii() and digits.isdigit() and len(digits) <= _MOST_DIGITS else ""


class Codes(NamedTuple):
    """The values that one column may hold."""

    numbers: range
    expected: str
    letters: Mapping[str, int] = {}

    def decode(self, cell: str, *, spelled: bool = False) -> int:
        """Return the cell's code, or INVALID.

        An unknown year has a code below 1000, and any other unknown has a multiple of 256. With
        `spelled`, each way to write an unknown has its own, since a change marks a new collision.
        """
        text = canonical(cell)
        if _UNKNOWN.fullmatch(text):
            way = 16 * "UNX*0".index(text[0]) + min(len(text), 15) if spelled and text else 0
            return 1 + way if self.numbers.start in YEARS else 256 * (1 + way)
        if re.fullmatch("[0-9]{1,4}", text) and int(text) in self.numbers:
            return int(text)
        return self.letters.get(text, INVALID)


_YEAR = Codes(YEARS, "a year of four digits")
# The columns that the queries use. The others are only ever compared.
CODES = {
    "C_YEAR": _YEAR,
    "C_MNTH": Codes(range(1, 13), "a month from 1 to 12"),
    "C_WDAY": Codes(range(1, 8), "a weekday from 1 to 7"),
    "C_VEHS": Codes(range(1, 100), "a count from 1 to 99"),
    "C_RCFG": Codes(range(1, 13), "1 to 12 or QQ", {"QQ": OTHER_ROAD, "Q": OTHER_ROAD}),
    "V_ID": Codes(range(1, 100), "a number from 1 to 99"),
    "V_YEAR": _YEAR,
    "P_SEX": Codes(range(0), "M or F", {"M": MAN, "F": WOMAN}),
    "P_ISEV": Codes(range(1, 4), "1, 2 or 3"),
}


def codes_within(years: range | None) -> dict[str, Codes]:
    """Return CODES, with C_YEAR held to `years` if those are fixed."""
    if years is None:
        return CODES
    return CODES | {"C_YEAR": Codes(years, f"a year within --years {years[0]}-{years[-1]}")}


def _letters(name: str) -> str:
    return re.sub("[^A-Z0-9]", "", unicodedata.normalize("NFKD", name.upper()))


def _unaccented(name: str) -> str:
    """Leave out the accented letters, so that a wrong guess at the encoding does no harm."""
    return _letters(name.encode("ascii", "ignore").decode())


_BY_LETTERS = {
    spell(name): column
    for edition in (COLUMNS, _FRENCH)
    for name, column in zip(edition, COLUMNS, strict=True)
    for spell in (_letters, _unaccented)
}


@functools.lru_cache(maxsize=1024)
def column_named(cell: str) -> str | None:
    """Return the English name of a header cell, whatever its case, accents and punctuation."""
    return _BY_LETTERS.get(_letters(cell)) or _BY_LETTERS.get(_unaccented(cell))
