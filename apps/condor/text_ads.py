"""Reads ads written as `Name = value` lines: history, epoch and per-job files, and `-long`.

A banner (a line that starts with `***`) or an empty line ends an ad. A value never spans lines,
so whatever a string holds, it cannot be taken for a banner or an attribute.

An ad has a hundred attributes or more, and a report needs some twenty. NumPy finds those lines
by their first eight bytes, and Python never sees the others.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from pypilot_apps.common.blocks import Block
from pypilot_apps.common.sources import Source
from pypilot_apps.common.unpack import decode
from pypilot_apps.condor.inputs import AD_LIMIT, Findings, check_ad_length
from pypilot_apps.condor.jobs import Indices, Numbers, read_number

Fragments = list[bytes | memoryview]

SEPARATOR = re.compile(rb"^[ \t]*(?:\*\*\*.*)?\r?\n", re.MULTILINE)
ATTRIBUTE = re.compile(rb"^[ \t]*[A-Za-z_][\w.]*[ \t]*=", re.MULTILINE)
CUT_OFF = "the last ad is cut off, so later jobs may be missing too; export or copy them again"
_BEING_WRITTEN = "the last record is cut off, as in a file still being written, and is skipped"
_MAY_BE_CUT_OFF = "the last ad seems to be cut off: it stops early, with no empty line after it"

_LAST_NAME = re.compile(rb"^[ \t]*+([a-z_][\w.]*+)[ \t]*+=.*+\n[ \t]*+\n", re.MULTILINE)
_THROUGH_LAST_SEPARATOR = re.compile(rb"(?s:.*)" + SEPARATOR.pattern, re.MULTILINE)
_LANDMARK = re.compile(
    rb"\n[ \t]*(clusterid|globaljobid|jobstatus|jobcurrentstartdate|remotewallclocktime)[ \t]*="
)
# A number may have lost digits, but these values show their own end.
_WHOLE_VALUE = re.compile(rb'[^"]*(?:"(?:[^"\\]|\\.)*+"|= *(?i:true|false|undefined))\s*')
# A crash can leave zeros where a file system had yet to write.
_INDENT = b" \t\0"
_INDENTED = re.compile(b"\n[%s]+" % _INDENT)
_EQUALS = re.compile(rb"[ \t]*=[ \t]*")
_WORD = 8
_DIGITS = 16
_POWERS_OF_TEN = 10.0 ** np.arange(_DIGITS)[::-1]
# Row n keeps the last n bytes of a window.
_LAST_BYTES = np.tri(_DIGITS + 1, _DIGITS, -1, np.uint8)[:, ::-1] * np.uint8(0xFF)
_PADDING = bytes(64)
# Setting this bit turns a capital into a small letter.
_SMALL = 0x2020202020202020
# The top bits of a product with this depend on every byte of a word.
_MIXER = 0x9E3779B97F4A7C15


def last_attributes(text: bytes) -> frozenset[bytes]:
    """Return the names, in small letters, with which the ads end that an empty line follows."""
    return frozenset(_LAST_NAME.findall(text.lower()))


def whole_ads(
    blocks: Iterable[Block],
    bannered: bool,
    is_live: bool,
    endings: frozenset[bytes],
    findings: Findings,
) -> Iterator[Fragments]:
    """Yield the text in runs of whole ads, each run ending in a separator.

    `endings` are the `last_attributes` of the file's start. A schedd may be writing the last ad
    of a file that `is_live`.
    """
    held: Fragments = []
    for block in blocks:
        data = block.data
        found = _THROUGH_LAST_SEPARATOR.match(data)
        end = found.end() if found else 0
        if (length := sum(map(len, held))) + len(data) > AD_LIMIT:
            first = SEPARATOR.search(data)
            check_ad_length(length + (first.start() if first else len(data)), block)
        if end:
            yield [*held, memoryview(data)[:end]]
            held = []
        held.append(data[end:])
    if last := b"".join(held):
        # `-long` ends every ad with an empty line, but an editor or a shell may drop the last.
        if not bannered and _is_whole(last, block.unterminated):
            if _stops_early(last, endings):
                findings.faults.append(_MAY_BE_CUT_OFF)
            yield [last, b"\n"]
        else:
            findings.recognised |= bannered or _could_be_a_job(last, block.unterminated)
            if is_live:
                findings.warnings.append(_BEING_WRITTEN)
            else:
                findings.faults.append(CUT_OFF)


def _is_whole(ad: bytes, unterminated: bool) -> bool:
    """Judge a last ad that nothing follows, which is normal in a per-job file."""
    if unterminated and not _WHOLE_VALUE.fullmatch(ad, ad.rfind(b"\n", 0, -1) + 1):
        return False
    names = _landmarks(ad)
    timed = b"remotewallclocktime" in names or b"jobcurrentstartdate" not in names
    return timed and b"jobstatus" in names and bool(names & {b"globaljobid", b"clusterid"})


def _stops_early(ad: bytes, endings: frozenset[bytes]) -> bool:
    """Whether an ad ends unlike the others or, being alone, early in the alphabet of `-long`."""
    names = [name.strip(b" \t=") for name in ATTRIBUTE.findall(ad.lower())]
    if endings:
        return names[-1] not in endings
    return names == sorted(names) and names[-1] < b"requestcpus"


def _landmarks(ad: bytes) -> set[bytes]:
    return set(_LANDMARK.findall(b"\n" + ad.lower()))


def _could_be_a_job(start: bytes, unterminated: bool) -> bool:
    only_attributes = all(map(ATTRIBUTE.match, start.splitlines()[:-1]))
    return only_attributes and (unterminated or bool(_landmarks(start)))


class TextAds:
    def __init__(
        self, fragments: Fragments, sources: Sequence[Source] = (), offsets: Sequence[int] = (0,)
    ) -> None:
        """`offsets` tells where each of `sources` starts in the fragments joined."""
        self._index(b"".join([b"\n", *fragments, _PADDING]))
        self._breaks_as_given: Indices = self._breaks
        if np.isin(self._unusual_heads & 0xFF, list(_INDENT)).any():
            self._index(_INDENTED.sub(b"\n", self._data[: -len(_PADDING)]) + _PADDING)
        heads = self._unusual_heads
        separators = self._unusual[
            (heads & 0xFF == ord("\n")) | (heads & 0xFFFFFF == _word(b"***"))
        ]
        self._closers: Indices = separators[np.diff(separators, prepend=-1) > 1]
        self._sources = sources
        self.origins: Indices = np.searchsorted(offsets, self.ends(), side="right") - 1

    def _index(self, data: bytes) -> None:
        self._data = data
        # Line i lies between breaks i and i + 1.
        self._breaks = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
        # Word i is the eight bytes that follow byte i; window i starts at byte i.
        self._words = np.ndarray(len(data) - _WORD, "<u8", data, offset=1, strides=(1,))
        self._windows = np.ndarray(len(data) - _DIGITS, f"V{_DIGITS}", data, strides=(1,))
        heads = self._words[self._breaks[:-1]]
        self._unusual = np.flatnonzero(heads.astype(np.uint8) < ord("A"))
        self._unusual_heads = heads[self._unusual]
        heads |= _SMALL
        # Every attribute that is read takes a pass over one of these, so they are kept small.
        self._initials = heads.astype(np.uint16)
        heads *= _MIXER
        heads >>= 48
        self._hashes = heads.astype(np.uint16)

    def __len__(self) -> int:
        return len(self._closers)

    def ends(self) -> Indices:
        """Return where each ad ends, as an offset in the fragments joined."""
        return self._breaks_as_given[self._closers]

    def numbers(self, name: str) -> Numbers:
        ads, starts, ends = self._find(name)
        values = self._whole_numbers(starts, ends)
        others = np.flatnonzero(np.isnan(values))
        texts = self._slices(starts[others], ends[others])
        values[others] = [read_number(text.decode(errors="replace")) for text in texts]
        column = np.full(len(self), np.nan)
        # Where an ad repeats an attribute, NumPy keeps the last value, as HTCondor does.
        column[ads] = values
        return column

    def texts(self, name: str) -> list[str]:
        ads, starts, ends = self._find(name)
        column = np.full(len(self), "", object)
        column[ads] = _strings(self._in_utf8(ads, self._slices(starts, ends)))
        return list(column.tolist())

    def _in_utf8(self, ads: Indices, values: list[bytes]) -> list[bytes]:
        """The ads of one batch may come from files of different encodings."""
        if all(map(bytes.isascii, values)):
            return values
        sources = map(self._sources.__getitem__, self.origins[ads].tolist())
        return list(map(str.encode, map(decode, values, sources)))

    def run_together(self) -> dict[int, list[str]]:
        """Find the ids in ads that hold several jobs, because one lost its end or had none."""
        found: dict[int, list[str]] = {}
        # An ad may have been cut before its GlobalJobId, or have none.
        for name in ("ProcId", "ClusterId", "GlobalJobId"):
            ads, starts, ends = self._find(name)
            crowded = np.bincount(ads)[ads] > 1
            values = self._slices(starts[crowded], ends[crowded])
            ids: dict[int, list[str]] = {}
            for ad, job in dict.fromkeys(zip(ads[crowded].tolist(), values, strict=True)):
                # Old versions print the cluster's own attributes first, with a ProcId of -1.
                if not job.startswith(b"-"):
                    ids.setdefault(ad, []).append(f"{name} {job.decode(errors='replace').strip()}")
            found |= {ad: jobs for ad, jobs in ids.items() if len(jobs) > 1}
        return found

    def _find(self, name: str) -> tuple[Indices, Indices, Indices]:
        """Return the ad, start and end of every value given to an attribute, in order."""
        small = name.lower().encode()
        if len(small) >= _WORD:
            lines = np.flatnonzero(self._hashes == (_word(small[:_WORD]) * _MIXER >> 48) & 0xFFFF)
        else:
            lines = np.flatnonzero(self._initials == _word(small[:2]))
        # Names that begin alike part at the end.
        for offset in reversed(range(0, len(small), _WORD)):
            part = small[offset : offset + _WORD]
            words = self._words[self._breaks[lines] + offset] | _SMALL
            lines = lines[words & (1 << 8 * len(part)) - 1 == _word(part)]
        name_ends = self._breaks[lines] + 1 + len(small)
        starts = name_ends + len(b" = ")
        # Other spacing, or a longer name that begins with this one.
        for i in np.flatnonzero(self._words[name_ends - 1] & 0xFFFFFF != _word(b" = ")).tolist():
            sign = _EQUALS.match(self._data, name_ends[i])
            starts[i] = sign.end() if sign else 0
        lines, starts = lines[starts > 0], starts[starts > 0]
        return np.searchsorted(self._closers, lines), starts, self._breaks[lines + 1]

    def _whole_numbers(self, starts: Indices, ends: Indices) -> Numbers:
        """Read values such as 12 and 12.0, which nearly all are. Any other gives NaN."""
        ends = ends - 2 * (self._words[ends - 3] & 0xFFFF == _word(b".0"))
        lengths = ends - starts
        digits = self._windows[ends - _DIGITS].view(np.uint8).reshape(-1, _DIGITS) - ord("0")
        digits &= _LAST_BYTES.take(lengths, axis=0, mode="clip")
        values: Numbers = digits @ _POWERS_OF_TEN
        values[np.flatnonzero(digits > 9) // _DIGITS] = np.nan
        values[(lengths < 1) | (lengths > _DIGITS)] = np.nan
        return values

    def _slices(self, starts: Indices, ends: Indices) -> list[bytes]:
        data = self._data
        return [data[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]


def _word(text: bytes) -> int:
    return int.from_bytes(text, "little")


def _strings(values: list[bytes]) -> list[str]:
    """Unquote string values. Equal ones become one object, which is sent and stored once."""
    text = b"\n".join(values).decode()
    strings = text[1:-1].split('"\n"')
    if len(strings) != len(values) or "\\" in text or not text[:1] == text[-1:] == '"':
        strings = [_string(value.decode().strip()) for value in values]
    seen: dict[str, str] = {}
    return list(map(seen.setdefault, strings, strings))


def _string(value: str) -> str:
    if len(value) < 2 or value[0] != '"' or value[-1] != '"':
        return ""
    # In this syntax a backslash stands for itself, except before a quote.
    return value[1:-1].replace('\\"', '"')
