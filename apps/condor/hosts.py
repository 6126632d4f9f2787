"""The `hosts` report."""

import functools
import os
from collections import Counter
from collections.abc import Sequence

import pypilot as pi
from pypilot.progress import printable
from pypilot_apps.common.shares import Piece, divide
from pypilot_apps.common.sources import Source
from pypilot_apps.condor.inputs import Findings, Warn, counted, find_inputs, review
from pypilot_apps.condor.shadow import BARE, GLIDE_IN, NAMELESS, REGULAR, HostCounts, read_logs
from pypilot_apps.condor.sharing import read_shared

Sections = dict[str, dict[str, int]]

_TITLES = {"glideins": "GLIDE-INS", "regular": "REGULAR"}


def count_hosts(
    pilot: pi.Pilot, paths: Sequence[str], bare_hosts: bool, progress: bool | None, warn: Warn
) -> Sections:
    counts: HostCounts = Counter()
    findings = []

    def collect(result: tuple[HostCounts, dict[Source, Findings]]) -> None:
        counts.update(result[0])
        findings.append(result[1])

    read_shared(pilot, functools.partial(_plan, paths, warn), read_logs, collect, progress)
    review(paths, findings, warn)
    return sections(counts, bare_hosts, warn)


def _plan(paths: Sequence[str], warn: Warn, processes: int) -> list[list[Piece]]:
    sources = find_inputs(paths)
    copies: dict[tuple[str, ...], list[Source]] = {}
    for source in sources:
        copies.setdefault((os.path.realpath(source.path), *source.members), []).append(source)
    for first, *others in copies.values():
        if others:
            warn(f"{first} is given {1 + len(others)} times, and is counted each time")
    return divide(sources, processes)


def sections(counts: HostCounts, bare_hosts: bool, warn: Warn) -> Sections:
    kinds: dict[str, Counter[str]] = {k: Counter() for k in (GLIDE_IN, REGULAR, BARE, NAMELESS)}
    for (kind, host), count in counts.items():
        kinds[REGULAR if kind == BARE and bare_hosts else kind][host] += count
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
