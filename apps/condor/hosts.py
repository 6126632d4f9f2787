"""The `hosts` report."""

import functools
from collections import Counter

import pypilot as pi
from pypilot.progress import printable
from pypilot_apps.common.shares import Piece, divide
from pypilot_apps.condor import overlaps
from pypilot_apps.condor.inputs import Inputs, Warn, counted, host_spellings
from pypilot_apps.condor.shadow import (
    BARE,
    GLIDE_IN,
    NAMELESS,
    REGULAR,
    Counted,
    HostCounts,
    read_logs,
)
from pypilot_apps.condor.sharing import Reader, read_shared

Sections = dict[str, dict[str, int]]

_TITLES = {"glideins": "GLIDE-INS", "regular": "REGULAR"}


class HostCount:
    """MAIN's steps: it plans the reading, collects what was counted, and makes the report."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._parts: list[Counted] = []

    def plan(self, processes: int) -> tuple[Reader[Counted], list[list[Piece]]]:
        sources = self._inputs.find()
        self._firsts = overlaps.first_requests(sources)
        read = functools.partial(read_logs, frozenset(self._firsts.values()))
        return read, divide(sources, processes)

    def collect(self, part: Counted) -> None:
        self._parts.append(part)

    def report(self, bare_hosts: bool, warn: Warn) -> Sections:
        self._inputs.review([part.findings for part in self._parts], warn)
        counts: HostCounts = sum((part.hosts for part in self._parts), Counter())
        sightings = [seen for part in self._parts for seen in part.sightings]
        for log, other, shared in overlaps.repeats(self._firsts, sightings):
            counts -= shared
            warn(
                f"{log} shares {counted(shared.total(), 'request')} with {other}; each counts once"
            )
        return sections(counts, bare_hosts, warn)


def count_hosts(
    pilot: pi.Pilot, inputs: Inputs, bare_hosts: bool, progress: bool | None, warn: Warn
) -> Sections:
    count = HostCount(inputs)
    read_shared(pilot, count.plan, count.collect, progress)
    return count.report(bare_hosts, warn)


def sections(counts: HostCounts, bare_hosts: bool, warn: Warn) -> Sections:
    kinds: dict[str, Counter[str]] = {k: Counter() for k in (GLIDE_IN, REGULAR, BARE, NAMELESS)}
    spelling = host_spellings(host for _, host in counts)
    for (kind, host), count in counts.items():
        kinds[REGULAR if kind == BARE and bare_hosts else kind][spelling[host]] += count
    bare, nameless = kinds[BARE].total(), kinds[NAMELESS].total()
    reasons = []
    if bare:
        reasons.append(f"{bare} with no SLOT@ before the host (--bare-hosts counts these)")
    if nameless:
        reasons.append(f"{nameless} with no name")
    if reasons:
        warn(f"left out {counted(bare + nameless, 'accepted request')}: {', '.join(reasons)}")
    return {
        "glideins": dict(sorted(kinds[GLIDE_IN].items())),
        "regular": dict(sorted(kinds[REGULAR].items())),
    }


def as_text(report: Sections) -> str:
    return "\n".join(
        f"{_TITLES[key]}\n" + "".join(f"{n:5} {printable(host)}\n" for host, n in hosts.items())
        for key, hosts in report.items()
    )


def as_json(report: Sections) -> str:
    import json

    return json.dumps(report, indent=2) + "\n"
