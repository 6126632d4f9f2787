"""Builds the format's records from JSON, refusing whatever does not fit them."""

import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from pypilot._base.subject import TEAM_KINDS
from pypilot._trace.format import (
    BUNDLE_KINDS,
    CALLS,
    POLLS,
    PREVIEW_SIZE,
    Bundle,
    Channel,
    Graph,
    Manifest,
    Place,
    Site,
    Wait,
)

Fields = Mapping[str, Any]
T = TypeVar("T")
# What the functions here raise for damaged input.
DAMAGE = (ValueError, KeyError, TypeError, AttributeError, RecursionError, struct.error)

_LAST_SECOND = 253_402_000_000  # the year 9999


def manifest(fields: Fields) -> Manifest:
    graph = fields["graph"]
    processes = tuple(text(name) for name in graph["processes"])
    index(0, len(processes))
    channels = tuple(
        Channel(
            text(c["name"]), index(c["writer"], len(processes)), index(c["reader"], len(processes))
        )
        for c in graph["channels"]
    )
    bundles = tuple(
        Bundle(
            text(b["name"]),
            BUNDLE_KINDS[BUNDLE_KINDS.index(b["kind"])],
            index(b["hub"], len(processes)),
            tuple(index(channel, len(channels)) for channel in b["channels"]),
            _ranks(b.get("members", ()), len(processes)),
            None if b.get("capacity") is None else index(b["capacity"], 2**62),
        )
        for b in graph["bundles"]
    )
    if not isinstance(fields["started"], (int, float)) or not 0 <= fields["started"] < _LAST_SECOND:
        raise ValueError(f"{fields['started']!r} is not a time")
    return Manifest(
        run=text(fields["run"]),
        command=text(fields["command"]),
        started=float(fields["started"]),
        synchronous=_typed(fields["synchronous"], bool),
        graph=Graph(processes, channels, bundles),
    )


def team(fields: Fields, graph: Graph) -> Bundle:
    members = _ranks(fields["members"], len(graph.processes))
    kind = TEAM_KINDS[TEAM_KINDS.index(fields["kind"])]
    return Bundle(text(fields["name"]), kind, members[index(0, len(members))], (), members)


def site(fields: Fields, graph: Graph, bundles: Sequence[Bundle]) -> Site:
    """`bundles` are the graph's, and then the teams that the site's rank has declared."""
    call, channel, bundle = fields["call"], fields["channel"], fields["bundle"]
    numbers = text(fields["numbers"])
    on_team = bundle is not None and bundles[index(bundle, len(bundles))].kind in TEAM_KINDS
    neighbours = fields.get("neighbours")
    if not (on_team or call in CALLS) or (channel is None) == (bundle is None):
        raise ValueError(f"{call!r} is not a call on one channel or bundle")
    if numbers.strip("qQd") or struct.calcsize("<" + numbers) > PREVIEW_SIZE:
        raise ValueError(f"{numbers!r} does not describe a preview")
    return Site(
        call=text(call),
        channel=None if channel is None else index(channel, len(graph.channels)),
        bundle=bundle,
        format=text(fields["format"]),
        place=place(fields["place"]),
        numbers=numbers,
        neighbours=None if neighbours is None else _ranks(neighbours, len(graph.processes)),
        is_poll=bool(fields.get("is_poll", call in POLLS)),
        is_collective=on_team and bool(fields.get("is_collective", True)),
        is_early=bool(fields.get("is_early")),
    )


def place(fields: Fields) -> Place:
    source = tuple(text(line) for line in fields["source"])
    return Place(text(fields["file"]), whole(fields["line"]), whole(fields["first_line"]), source)


def wait(fields: Fields, graph: Graph) -> Wait:
    count = len(graph.processes)
    return Wait(
        index(fields["process"], count),
        _ranks(fields["peers"], count),
        _ranks(fields["finished"], count) if "finished" in fields else None,
        _typed(fields["any_suffices"], bool) if "any_suffices" in fields else None,
        bool(fields.get("is_idle")),
    )


def _ranks(values: Iterable[object], count: int) -> tuple[int, ...]:
    return tuple(dict.fromkeys(index(value, count) for value in values))


def text(value: object) -> str:
    # A file name that is not UTF-8 arrives with lone surrogates, which could not be printed.
    return _typed(value, str).encode("utf-8", "backslashreplace").decode()


def whole(value: object) -> int:
    number = _typed(value, int)
    if abs(number) >= 2**62:
        raise ValueError(f"{number} is out of range")
    return number


def index(value: object, count: int) -> int:
    number = _typed(value, int)
    if not 0 <= number < count:
        raise ValueError(f"{number} is out of range")
    return number


def _typed(value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"{value!r} is not of type {kind.__name__}")
    return value
