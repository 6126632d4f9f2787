"""Reads a tape as far as it is whole, and finds the tapes of one process."""

import json
import mmap
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from pypilot._base.words import listed
from pypilot._job.tape.format import HEAD, HEADER, OPENING, VERSION, WINDOW_SIZE, Header
from pypilot._job.tape.writer import check_of
from pypilot._trace.format import MANIFEST, TAPE_FILE, TAPE_MAGIC, TraceError


class Record(NamedTuple):
    kind: int
    small: int
    number: int
    payload: bytes


class TapeFile:
    def __init__(self, path: Path) -> None:
        """Raises `TraceError` unless the file's header can be read."""
        self.path = path
        # Whether the latest pass has ended at a record that is not as it was written.
        self.is_damaged = False
        try:
            with path.open("rb") as file:
                if os.fstat(file.fileno()).st_size < OPENING.size:
                    raise TraceError(f"{path} is damaged: it ends within its first bytes")
                self._bytes = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        except OSError as error:
            raise TraceError(f"cannot read {path}: {error.strerror}") from error
        magic, self.version, self.has_stopped_early = OPENING.unpack_from(self._bytes)
        if magic != TAPE_MAGIC:
            raise TraceError(f"{path} is damaged, or is no recording of pypilot's")
        if not 1 <= self.version <= VERSION:
            raise TraceError(
                f"{path} has format version {self.version}, and this pypilot reads 1 to {VERSION}. "
                "Replay it with the pypilot that recorded it"
            )
        self.header = self._read_header()

    def records(self) -> Iterator[Record]:
        data, at, place = self._bytes, OPENING.size, 0
        while at < len(data):
            window_end = at - at % WINDOW_SIZE + WINDOW_SIZE
            if at + HEAD.size > window_end or not data[at]:
                # A killed process may have left half a record here, which the next check tells.
                if data[at : at + HEAD.size].strip(b"\0") and at + HEAD.size <= window_end:
                    break
                at = window_end
                continue
            if at + HEAD.size > len(data):
                break
            kind, small, length, number, check = HEAD.unpack_from(data, at)
            payload = data[at + HEAD.size : min(at + HEAD.size + length, window_end)]
            digest = xxh3_64_intdigest(payload) if length else 0
            if check != check_of(place, kind, small, number, digest):
                break
            yield Record(kind, small, number, payload)
            at, place = at + HEAD.size + length, place + 1
        self.is_damaged = at < len(data)

    def _read_header(self) -> Header:
        text = b""
        for record in self.records():
            if record.kind != HEADER:
                break
            text += record.payload
            if len(text) == record.number:
                return Header(**json.loads(text))
        raise TraceError(f"{self.path} is damaged before its first call")


def tapes_of(trace: Path, process: str) -> list[TapeFile]:
    """Return the tapes of a process's jobs, in order. It is given by its name, or by its rank."""
    is_a_part = trace.name == MANIFEST or trace.name.startswith("rank-")
    folder = trace.parent if is_a_part and trace.is_file() else trace
    advice = "Run the program with -pisvc=r, and name the folder of its last job (pilot.trace)"
    if not folder.is_dir():
        raise TraceError(f"{trace} is {'no folder' if trace.exists() else 'missing'}. {advice}")
    headers, problems = {}, []
    for path in sorted(folder.glob("*.tape")):
        try:
            if TAPE_FILE.fullmatch(path.name):
                headers[path] = TapeFile(path).header
        except TraceError as problem:
            problems.append(str(problem))
    if not headers:
        raise TraceError(problems[0] if problems else f"{folder} holds no recording. {advice}")

    found = [header for header in headers.values() if header.name == process]
    found = found or [h for h in headers.values() if process in (str(h.rank), f"rank {h.rank}")]
    found = found or [h for h in headers.values() if h.name.casefold() == process.casefold()]
    if not found:
        by_rank = sorted(headers.values(), key=lambda header: header.rank)
        names = listed(list(dict.fromkeys(repr(header.name) for header in by_rank)))
        raise TraceError(
            ". ".join([f"{folder} has no process {process!r}, only {names}", *problems[:1]])
        )
    latest = max(found, key=lambda header: header.began)
    if len(ranks := sorted({header.rank for header in found if header.run == latest.run})) > 1:
        raise TraceError(
            f"ranks {listed([str(rank) for rank in ranks])} are all called {process!r}. Give "
            "--process one of these numbers"
        )
    tapes = [TapeFile(path) for path, header in headers.items() if header.life == latest.life]
    return sorted(tapes, key=lambda tape: tape.header.job)
