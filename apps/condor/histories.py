"""Reads shares of job histories, in whatever form, into batches of jobs."""

import enum
import functools
import itertools
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pypilot.progress import LoadProgress, printable
from pypilot_apps.common.blocks import Block, head, read_blocks
from pypilot_apps.common.errors import InputError
from pypilot_apps.common.shares import Piece
from pypilot_apps.common.sources import Source
from pypilot_apps.condor import other_files
from pypilot_apps.condor.inputs import LINE_LIMIT, Findings, OtherAd
from pypilot_apps.condor.jobs import Ads, Indices, Jobs, Mask
from pypilot_apps.condor.parsed_ads import Ad, CutOff, ParsedAds, json_ads, xml_ads
from pypilot_apps.condor.text_ads import (
    ATTRIBUTE,
    CUT_OFF,
    SEPARATOR,
    Fragments,
    TextAds,
    last_attributes,
    whole_ads,
)

BLOCK_BYTES = 1 << 20
BATCH_BYTES = 4 << 20
_BATCH_ADS = 1000
# The elements of a larger block live long enough to keep the garbage collector busy.
_XML_BLOCK_BYTES = 1 << 15
_HEAD_BYTES = 1 << 18
_UNCLOSED = "the list of ads is not closed, so the export is cut off and may lack later jobs"
_NO_HISTORY = "this is no HTCondor job history: it holds no job ad"
_ROTATED = re.compile(r"history\.\d{8}T\d{6}")
_PER_JOB = re.compile(r"history\.\d+\.\d+")
# A claimed slot's ad has the id of its job, and may have any other of the job's attributes.
_DAEMON_TYPES = frozenset(
    {"machine", "slot", "startd", "startdaemon", "scheduler", "submitter", "daemonmaster"}
)


class Form(enum.Enum):
    EMPTY = enum.auto()
    BANNERED = enum.auto()
    LONG = enum.auto()
    JSON = enum.auto()
    XML = enum.auto()
    FOREIGN = enum.auto()


class Layout(NamedTuple):
    form: Form
    # An ad can start where a match of this ends. With none, one process reads the whole file.
    cut: re.Pattern[bytes] | None = None
    # How it ends if it is whole: with a closing mark, or in `-long` as one of its first ads does.
    endings: frozenset[bytes] = frozenset()
    objection: str = _NO_HISTORY  # unless it holds a job
    hides_jobs: bool = False  # so it may not be skipped


# JSON and XML are cut only in the layouts that show, line by line, what is nested and what is not.
_LAYOUTS = {
    rb'\[\n\{\n +"': Layout(Form.JSON, re.compile(rb"^(?=\{\r?\n)", re.MULTILINE)),
    rb'\{ *".*\}\n\{': Layout(Form.JSON, re.compile(rb'^(?=\{ *")', re.MULTILINE)),
    rb"[\s\[\]]*(?:\{|\Z)": Layout(Form.JSON),
    rb"(?:<[?!].*\n)*<classads>\s*\n<c>\n +<a ": Layout(
        Form.XML, re.compile(rb"^(?=<c>\r?\n)", re.MULTILINE)
    ),
    rb"<(?s:.*?)(?<=<)(?:classads|c)\b": Layout(Form.XML),
}
_ENCLOSURES = {rb"\[": b"]", rb"(?:<[?!].*\n)*+<classads>": b"</classads>"}


@functools.lru_cache(maxsize=1)
def _layout(source: Source) -> Layout:
    start = head(source, _HEAD_BYTES, LINE_LIMIT).data.lstrip()
    if not start:
        return Layout(Form.EMPTY if source.size < _HEAD_BYTES else Form.LONG, SEPARATOR)
    if kind := other_files.other_kind(start, other_files.SHADOW_LOG):
        objection = f"this is no HTCondor job history, but {kind}"
        hides_jobs = kind == other_files.UNDER_A_TITLE and b"jobstatus" in start.lower()
        return Layout(Form.FOREIGN, objection=objection, hides_jobs=hides_jobs)
    if start.startswith((b"[", b"{", b"<")):
        known = (layout for pattern, layout in _LAYOUTS.items() if re.match(pattern, start))
        endings = (end for opening, end in _ENCLOSURES.items() if re.match(opening, start))
        return next(known, Layout(Form.FOREIGN))._replace(endings=frozenset(endings))
    if not ATTRIBUTE.search(start):
        return Layout(Form.FOREIGN)
    if b"\n***" in start:
        return Layout(Form.BANNERED, SEPARATOR)
    return Layout(Form.LONG, SEPARATOR, last_attributes(start))


def next_ad(source: Source, offset: int) -> int:
    """Move a cut from a line's start on to an ad's start."""
    rest = Piece(source, offset, source.size)
    try:
        cut = _layout(source).cut
        if cut is None:
            return source.size
        for block in read_blocks(rest, block_bytes=1 << 14, line_limit=LINE_LIMIT):
            if found := cut.search(block.raw):
                return offset + found.end()
            offset += len(block.raw)
    except InputError:
        # Whoever reads the file meets this fault too, and any that comes before it.
        pass
    return source.size


def read_histories(
    names: Sequence[str], pieces: list[Piece], progress: LoadProgress | None
) -> Iterator[Jobs | dict[Source, Findings]]:
    """Yield batches of jobs, and at last what was found in each source."""
    reader = _Reader(names, progress)
    for piece in pieces:
        yield from reader.read(piece)
    yield from reader.flush()
    yield reader.findings


def _is_live(source: Source, layout: Layout) -> bool:
    """Whether a schedd may be adding to the file, or was when it was copied."""
    name = os.path.basename(source.name)
    if layout.form is Form.BANNERED:
        return not _ROTATED.search(name)
    return name == "history" and not layout.endings  # Its first banner is yet to come.


def _blocks(piece: Piece, form: Form, progress: LoadProgress | None) -> Iterator[Block]:
    size = min(BLOCK_BYTES, _XML_BLOCK_BYTES) if form is Form.XML else BLOCK_BYTES
    return read_blocks(piece, progress=progress, block_bytes=size, line_limit=LINE_LIMIT)


def _parsed_ads(form: Form, blocks: Iterator[Block]) -> Iterator[Ad]:
    return json_ads(blocks) if form is Form.JSON else xml_ads(blocks)


class _Reader:
    """Gathers text from many files into one batch, since a per-job file holds a single ad."""

    def __init__(self, names: Sequence[str], progress: LoadProgress | None) -> None:
        self.findings: dict[Source, Findings] = {}
        self._names = names
        self._progress = progress
        self._text: Fragments = []
        self._sources: list[Source] = []
        self._offsets = [0]

    def read(self, piece: Piece) -> Iterator[Jobs]:
        findings = self.findings.setdefault(piece.source, Findings())
        try:
            layout = _layout(piece.source)
        except InputError as error:
            findings.cannot_start(error, _NO_HISTORY)
            return
        form = layout.form
        if layout.hides_jobs:
            findings.recognised = True
            findings.faults.append(layout.objection)
        elif form in (Form.JSON, Form.XML):
            yield from self._read_parsed(piece, layout)
        elif form is not Form.EMPTY:
            findings.objection = layout.objection
            if form is not Form.FOREIGN:
                blocks = _blocks(piece, form, self._progress)
                # Its name tells what it is, however little is left of it.
                findings.recognised |= bool(_PER_JOB.fullmatch(os.path.basename(piece.source.name)))
                is_live = _is_live(piece.source, layout)
                runs = whole_ads(blocks, form is Form.BANNERED, is_live, layout.endings, findings)
                yield from self._read_text(piece.source, runs)

    def flush(self) -> Iterator[Jobs]:
        if not self._text:
            return
        ads = TextAds(self._text, self._sources, self._offsets)
        sources = self._sources
        origins = ads.origins
        self._text, self._sources, self._offsets = [], [], [0]
        jobs = Jobs.from_ads(ads, self._names)
        wanted = self._tally(ads, jobs, sources, origins)
        for ad, ids in ads.run_together().items():
            wanted[ad] = False
            self.findings[sources[origins[ad]]].faults.append(
                f"the ads of {len(ids)} jobs, from {printable(ids[0])} to {printable(ids[-1])}, "
                "run together with no banner or empty line between them"
            )
        yield jobs.take(wanted)

    def _read_text(self, source: Source, runs: Iterator[Fragments]) -> Iterator[Jobs]:
        for fragments in runs:
            self._text += fragments
            self._sources.append(source)
            self._offsets.append(self._offsets[-1] + sum(map(len, fragments)))
            if self._offsets[-1] >= BATCH_BYTES:
                yield from self.flush()

    def _read_parsed(self, piece: Piece, layout: Layout) -> Iterator[Jobs]:
        findings = self.findings[piece.source]
        form = layout.form
        is_last = piece.stop in (None, piece.source.size)
        ending = b""

        def watched_blocks() -> Iterator[Block]:
            nonlocal ending
            for block in _blocks(piece, form, self._progress):
                ending = block.data.rstrip() or ending
                yield block

        def complete_ads() -> Iterator[Ad]:
            try:
                yield from _parsed_ads(form, watched_blocks())
            except CutOff:
                if not is_last:
                    # Read on, to name the fault that a single process would meet.
                    rest = piece._replace(stop=piece.source.size)
                    for _ in _parsed_ads(form, _blocks(rest, form, None)):
                        pass
                    raise
                findings.faults.append(CUT_OFF)
                findings.recognised = True
            else:
                if is_last and not all(map(ending.endswith, layout.endings)):
                    findings.faults.append(_UNCLOSED)
                    findings.recognised |= findings.objection is None
                findings.is_empty_list = findings.objection is None

        complete = complete_ads()
        while batch := list(itertools.islice(complete, _BATCH_ADS)):
            findings.objection = _NO_HISTORY
            ads = ParsedAds(batch)
            jobs = Jobs.from_ads(ads, self._names)
            yield jobs.take(self._tally(ads, jobs, [piece.source], np.zeros(len(batch), np.intp)))

    def _tally(self, ads: Ads, jobs: Jobs, sources: list[Source], origins: Indices) -> Mask:
        """Note which sources hold jobs, and return which of the ads are jobs."""
        daemons = np.array([kind.lower() in _DAEMON_TYPES for kind in ads.texts("MyType")], bool)
        genuine: Mask = jobs.genuine() & ~daemons
        for origin in set(origins[genuine].tolist()):
            self.findings[sources[origin]].recognised = True
        trimmed = jobs.of_jobs() & ~genuine & ~daemons
        others = {
            OtherAd.DAEMON: daemons,
            OtherAd.TRIMMED: trimmed,
            OtherAd.NO_JOB: ~(genuine | daemons | trimmed),
        }
        for kind, which in others.items():
            for origin, count in Counter(origins[which].tolist()).items():
                self.findings[sources[origin]].other_ads[kind] += count
        return genuine
