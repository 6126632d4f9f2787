"""Reads a trace as far as it goes, whether its job has ended, was killed or is still running."""

import bisect
import fcntl
import itertools
import json
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from pypilot._base import lease
from pypilot._base.subject import TEAM_KINDS
from pypilot._base.words import listed
from pypilot._deadlock.report import advice_in
from pypilot._trace.folder import earlier_traces
from pypilot._trace.format import (
    CRASH_AT,
    FORMAT,
    HEADER,
    LEASE,
    MAGIC,
    MANIFEST,
    PREVIEW_SIZE,
    RANK_FILE,
    READABLE_VERSIONS,
    RECORD_SIZE,
    STATUS_AT,
    VERSION,
    Bundle,
    Manifest,
    Outcome,
    Site,
    TraceError,
    calls_file,
    entries_file,
)
from pypilot._trace.read import json_fields
from pypilot._trace.read.attempts import ENTRY_TYPES, Dispatch
from pypilot._trace.read.details import DETAIL, addresses, join_details, sound_details
from pypilot._trace.read.limits import LIMITS, Limits
from pypilot._trace.read.model import (
    NONE,
    Calls,
    Deadlock,
    Details,
    Flags,
    Lane,
    RecordedFailure,
    Remark,
    Trace,
    joined,
)
from pypilot._trace.read.silent_failures import add_silent_failures

RECORD = np.dtype(
    [
        ("start", "<i8"),
        ("preview", f"V{PREVIEW_SIZE}"),
        ("site", "<u4"),
        ("outcome", "<i4"),
        ("size", "<i8"),
        ("end", "<i8"),
    ]
)
_MOST_EARLIER = 10
_TEN_YEARS = 10 * 365 * 86400 * 10**9


@dataclass
class _Rank:
    """What one rank's files hold. Only `records` is still on the rank's own clock."""

    lane: Lane = field(default_factory=Lane)
    zero: int = 0
    records: NDArray[np.void] = field(default_factory=lambda: np.empty(0, RECORD))
    details: NDArray[np.void] = field(default_factory=lambda: np.empty(0, DETAIL))
    is_call: Flags = field(default_factory=lambda: np.empty(0, bool))  # for each record in its file
    sites: list[Site] = field(default_factory=list)
    bundles: list[Bundle] = field(default_factory=list)  # the graph's, and then its own teams
    untracked: set[int] = field(default_factory=set)
    tags: dict[int, str] = field(default_factory=dict)
    notes: list[Remark] = field(default_factory=list)
    failures: list[RecordedFailure] = field(default_factory=list)
    deadlock: Deadlock | None = None
    promised: int = 0  # how many records the rank says that it wrote
    problem: str = ""
    dispatch: Dispatch | None = None
    crash: int = 0  # the signal
    status: int = 0

    def moment_of(self, time: object) -> int:
        return json_fields.index(max(0, json_fields.whole(time) - self.zero), _TEN_YEARS)


def read_trace(path: Path, limits: Limits = LIMITS) -> Trace:
    """Read the trace in a folder. Any file of the trace stands for its folder."""
    try:
        folder = _find_folder(path)
        limits.check("bytes_of_graph", (folder / MANIFEST).stat().st_size)
        manifest = _read_manifest(folder)
        _check_size(folder, manifest, limits)
        is_live, numbers = lease.is_held(folder / LEASE), range(len(manifest.graph.processes))
        ranks = [_read_rank(folder, manifest, number, is_live) for number in numbers]
    except OSError as error:
        raise TraceError(f"cannot read {error.filename or path}: {error.strerror}") from error
    manifest = _with_teams(manifest, ranks)
    limits.check("channels", len(manifest.graph.channels) + len(manifest.graph.bundles))
    dispatches = [rank.dispatch for rank in ranks if rank.dispatch]
    deadlocks = [rank.deadlock for rank in ranks if rank.deadlock]
    trace = Trace(
        manifest=manifest,
        lanes=[rank.lane for rank in ranks],
        sites=[site for rank in ranks for site in rank.sites],
        calls=_join_calls(ranks),
        details=_join_details(ranks),
        tags={code: text for rank in ranks for code, text in rank.tags.items()},
        untracked={bundle for rank in ranks for bundle in rank.untracked},
        notes=sorted((n for rank in ranks for n in rank.notes), key=lambda note: note.time),
        failures=sorted((f for rank in ranks for f in rank.failures), key=lambda f: f.time),
        deadlock=min(deadlocks, key=lambda deadlock: deadlock.time, default=None),
        warnings=_warnings(manifest, ranks),
        earlier=list(itertools.islice(earlier_traces(folder), _MOST_EARLIER)),
        workers=[worker for dispatch in dispatches for worker in dispatch.workers],
        attempts=[attempt for dispatch in dispatches for attempt in dispatch.attempts],
        tasks_not_run=sum(dispatch.not_run for dispatch in dispatches),
        has_unread_input=any(dispatch.has_unread_input for dispatch in dispatches),
        cpu_readings=[reading for dispatch in dispatches for reading in dispatch.readings],
    )
    trace.addresses = addresses(trace)
    if not trace.deadlock:
        add_silent_failures(trace, [r.crash for r in ranks], [r.status for r in ranks])
    _end_lanes(trace)
    return trace


def _with_teams(manifest: Manifest, ranks: list[_Rank]) -> Manifest:
    """Add the teams that the ranks have declared to the graph, and give all ranks its numbers."""
    declared = manifest.graph.bundles
    teams: dict[Bundle, int] = {}
    for rank in ranks:
        own = rank.bundles[len(declared) :]
        numbers = {
            number: teams.setdefault(team, len(declared) + len(teams))
            for number, team in enumerate(own, len(declared))
        }
        rank.sites = [
            replace(site, bundle=numbers[site.bundle]) if site.bundle in numbers else site
            for site in rank.sites
        ]
        rank.untracked = {numbers.get(number, number) for number in rank.untracked}
    return replace(manifest, graph=replace(manifest.graph, bundles=(*declared, *teams)))


def _check_size(folder: Path, manifest: Manifest, limits: Limits) -> None:
    graph = manifest.graph
    limits.check("processes", len(graph.processes))
    limits.check("channels", len(graph.channels) + len(graph.bundles))
    calls = entries = 0
    for number in range(len(graph.processes)):
        if _has_files(folder, number):
            with calls_file(folder, number).open("rb") as file:
                calls += _count_records(file)
            entries += entries_file(folder, number).stat().st_size
    limits.check("calls", calls)
    limits.check("bytes_of_entries", entries)


def _has_files(folder: Path, number: int) -> bool:
    return calls_file(folder, number).is_file() and entries_file(folder, number).is_file()


def _count_records(file: BinaryIO) -> int:
    """Find where the records give way to zeros, without reading the file."""
    room = (os.fstat(file.fileno()).st_size - HEADER.size) // RECORD_SIZE

    def is_unused(record: int) -> bool:
        return not any(os.pread(file.fileno(), RECORD_SIZE, HEADER.size + record * RECORD_SIZE))

    return bisect.bisect_left(range(room), True, key=is_unused)


def _find_folder(path: Path) -> Path:
    if path.is_file() and (path.name == MANIFEST or RANK_FILE.fullmatch(path.name)):
        path = path.parent
    if (path / MANIFEST).is_file():
        return path
    advice = "Run the program with -pisvc=j, and name the folder it writes (pilot.trace)."
    if not path.exists():
        raise TraceError(f"{path} does not exist. {advice}")
    reason = f"it holds no {MANIFEST}" if path.is_dir() else "a trace is a folder"
    raise TraceError(f"{path} is not a pypilot trace: {reason}. {advice}")


def _read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        found = json.loads(path.read_bytes())
        if not isinstance(found, dict) or found.get("format") != FORMAT:
            raise TraceError(f"{path} is not part of a pypilot trace")
        _check_version(path, found["version"])
        return json_fields.manifest(found)
    except json_fields.DAMAGE as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise TraceError(f"{path} is damaged: {reason}") from error


def _check_version(path: Path, version: object) -> None:
    if version not in READABLE_VERSIONS:
        raise TraceError(
            f"{path} is in version {version!r} of the trace format, and this pypilot reads "
            f"up to version {VERSION}. Open it with the pypilot that recorded it, or a newer one."
        )


def _read_rank(folder: Path, manifest: Manifest, number: int, is_live: bool) -> _Rank:
    path = calls_file(folder, number)
    if not _has_files(folder, number):
        return _Rank(problem="files are missing")
    with path.open("rb") as file:
        running = is_live or _is_locked(file)
        data = file.read(HEADER.size + _count_records(file) * RECORD_SIZE)
    if not MAGIC.startswith(data[: len(MAGIC)]):
        raise TraceError(f"{path} is not part of a pypilot trace")
    if len(data) < HEADER.size:
        return _Rank(problem="files are cut off or damaged")
    _, version, owner, run, stopped, alive = HEADER.unpack_from(data)
    if run.hex() != manifest.run or owner != number:
        return _Rank(problem="files are from another run or rank")
    _check_version(path, version)

    rank = _Rank(Lane(state="running" if running else "ended"), crash=data[CRASH_AT])
    rank.status, rank.bundles = data[STATUS_AT], list(manifest.graph.bundles)
    # A site is written before its first call, so in this order every call finds its site.
    with entries_file(folder, number).open("rb") as file:
        lives_on = _is_locked(file)
        _read_entries(rank, file, manifest, number)
    rank.lane.has_vanished &= not lives_on
    count = (len(data) - HEADER.size) // RECORD_SIZE
    _keep_sound_records(rank, np.frombuffer(data, RECORD, count, HEADER.size), manifest)
    if stopped:
        rank.problem = "recording stopped early, as on a full disk"
    if running and rank.lane.state == "running" and not stopped:
        rank.problem = ""  # what looks cut off is being written at this moment
    if rank.problem and rank.lane.state != "failed":
        rank.lane.state = "unrecorded"
    if rank.lane.state == "ended" and alive - rank.zero < _TEN_YEARS:
        rank.lane.end = max(rank.lane.end, alive - rank.zero)
    return rank


def _is_locked(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _read_entries(rank: _Rank, lines: Iterator[bytes], manifest: Manifest, number: int) -> None:
    try:
        opening = json.loads(next(lines, b""))
        if opening["run"] != manifest.run:
            rank.problem = "files are from another run or rank"
            return
        rank.zero, rank.lane.host = (
            json_fields.whole(opening["zero"]),
            json_fields.text(opening["host"]),
        )
        for line in filter(bytes.strip, lines):
            _read_entry(rank, json.loads(line), manifest, number)
    except json_fields.DAMAGE:
        rank.problem = "files are cut off or damaged"


def _read_entry(rank: _Rank, entry: json_fields.Fields, manifest: Manifest, number: int) -> None:
    kind, lane = entry["type"], rank.lane
    if kind == "site":
        rank.sites.append(json_fields.site(entry, manifest.graph, rank.bundles))
    elif kind == "team":
        rank.bundles.append(json_fields.team(entry, manifest.graph))
    elif kind == "tag":
        rank.tags[json_fields.whole(entry["code"])] = json_fields.text(entry["text"])
    elif kind == "lost_track":
        rank.untracked.add(json_fields.index(entry["bundle"], len(rank.bundles)))
    elif kind == "left":
        lane.has_vanished = False
    if kind not in ("started", "finished", "note", "failed", "deadlock", *ENTRY_TYPES):
        return
    moment = rank.moment_of(entry["time"])
    if kind in ENTRY_TYPES:
        rank.dispatch = rank.dispatch or Dispatch(number, rank.moment_of)
        rank.dispatch.read(entry)
    elif kind == "started":
        lane.start, lane.has_vanished = moment, bool(entry.get("enters_exit"))
    elif kind == "finished":
        rank.promised = json_fields.whole(entry["calls"])
        lane.state = "failed" if lane.state == "failed" else "finished"
    elif kind == "deadlock":
        waits = tuple(json_fields.wait(wait, manifest.graph) for wait in entry["waits"])
        report = json_fields.text(entry["text"])
        advice = json_fields.text(entry["advice"]) if "advice" in entry else advice_in(report)
        rank.deadlock = Deadlock(moment, report, advice, waits)
        return
    else:
        remark = (
            number,
            moment,
            json_fields.text(entry["text"]),
            json_fields.place(entry["place"]),
        )
        if kind == "note":
            rank.notes.append(Remark(*remark))
        else:
            interrupted = bool(entry["interrupted"])
            rank.failures.append(
                RecordedFailure(*remark, json_fields.text(entry["cause"]), interrupted)
            )
            lane.state = "ended" if interrupted else "failed"
    lane.end = max(lane.end, moment)


def _keep_sound_records(rank: _Rank, records: NDArray[np.void], manifest: Manifest) -> None:
    site, start, outcome = records["site"], records["start"] - rank.zero, records["outcome"]
    bundles = [None if s.bundle is None else rank.bundles[s.bundle] for s in rank.sites]
    choices = [0] + [max(1, len(bundle.channels)) if bundle else 1 for bundle in bundles]
    on_team = [False] + [bool(bundle and bundle.kind in TEAM_KINDS) for bundle in bundles]
    known = np.where(site <= len(rank.sites), site, 0)
    is_call = (known > 0) & (abs(start) < _TEN_YEARS) & (records["end"] - rank.zero < _TEN_YEARS)
    is_call &= (outcome >= Outcome.REFUSED) & (outcome < np.array(choices)[known])
    is_call &= records["size"] >= 0
    at = np.flatnonzero(is_call)
    is_call[at[1:]] = start[at[1:]] >= start[at[:-1]]
    is_detail = sound_details(records, np.array(on_team)[known], len(manifest.graph.processes))
    sound = is_call | is_detail
    count = len(records) if sound.all() else int(sound.argmin())
    is_call[count:] = is_detail[count:] = False
    # These are a second thread's calls, which were refused during the first one's call.
    busy_until = np.maximum.accumulate(np.where(is_call, records["end"], np.iinfo(np.int64).min))
    is_call[1:] &= (outcome[1:] != Outcome.FAILED) | (records["start"][1:] >= busy_until[:-1])
    rank.records = records if is_call.all() else records[is_call]
    rank.details, rank.is_call = records.view(DETAIL)[is_detail], is_call
    if site[count:].any() or count < rank.promised:
        rank.problem = rank.problem or "files are cut off or damaged"


def _join_details(ranks: list[_Rank]) -> Details:
    rows = (np.where(r.is_call, r.lane.first + np.cumsum(r.is_call) - 1, NONE) for r in ranks)
    return join_details(list(zip((rank.details for rank in ranks), rows, strict=True)))


def _join_calls(ranks: list[_Rank]) -> Calls:
    first = 0
    for rank in ranks:
        rank.lane.first = first
        rank.lane.stop = first = first + len(rank.records)
    counts = [len(rank.records) for rank in ranks]
    zero = np.repeat([rank.zero for rank in ranks], counts)
    first_site = np.cumsum([0] + [len(rank.sites) for rank in ranks[:-1]])
    start, end, site, outcome, size = (
        joined([rank.records[name] for rank in ranks])
        for name in ("start", "end", "site", "outcome", "size")
    )
    outcome[end < start] = Outcome.OPEN
    return Calls(
        process=np.repeat(np.arange(len(ranks)), counts),
        site=site - 1 + np.repeat(first_site, counts),
        start=np.maximum(start - zero, 0),
        end=np.maximum(np.maximum(start, end) - zero, 0),
        outcome=outcome,
        size=size,
        preview=np.concatenate([rank.records["preview"] for rank in ranks]),
    )


def _end_lanes(trace: Trace) -> None:
    """End each lane that has no end of its own, and its open call, where the trace ends."""
    calls = trace.calls
    for lane in trace.lanes:
        if lane.stop > lane.first:
            lane.start = min(lane.start, int(calls.start[lane.first]))
            lane.end = max(lane.end, int(calls.end[lane.first : lane.stop].max()))
    end = max(trace.duration, trace.deadlock.time if trace.deadlock else 0)
    if any(lane.state == "running" for lane in trace.lanes):
        end = max(end, int((time.time() - trace.manifest.started) * 1e9))
    for lane in trace.lanes:
        if lane.state in ("running", "ended"):
            lane.end = end
        rows = slice(lane.first, lane.stop)
        # A program can catch Ctrl-C, and go on to other calls.
        following = np.append(calls.start[rows], lane.end)[1:]
        np.copyto(calls.end[rows], following, where=calls.outcome[rows] == Outcome.OPEN)


def _warnings(manifest: Manifest, ranks: list[_Rank]) -> list[str]:
    names: dict[str, list[str]] = {}
    for name, rank in zip(manifest.graph.processes, ranks, strict=True):
        if rank.problem:
            names.setdefault(rank.problem, []).append(name)
    lines = [f"The trace is incomplete for {listed(who)}: {why}." for why, who in names.items()]
    if teams := sorted({manifest.graph.bundles[n].name for rank in ranks for n in rank.untracked}):
        which = listed([repr(name) for name in teams])
        lines.append(f"No messages are shown on {which}, since some of them were not recorded.")
    return lines
