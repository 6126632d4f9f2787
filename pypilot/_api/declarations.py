"""Adds processes, channels and bundles to a job's graph, and refuses those that cannot work."""

import numbers
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from pypilot._api.bundle import Bundle
from pypilot._api.channel import Channel
from pypilot._api.context import Context
from pypilot._api.graph import (
    BUNDLE_KINDS,
    BundleSpec,
    ChannelSpec,
    Process,
    QueueSpec,
    as_list,
    chosen_name,
)
from pypilot._api.port import Port
from pypilot._api.typed import Queue, TypedChannel
from pypilot._base.errors import PilotError
from pypilot._base.quoting import shown
from pypilot._format.type_lookup import codec_for_type

B = TypeVar("B", bound=Bundle)

# The hidden channels of queues are numbered from here, clear of a program's own.
_FIRST_QUEUE_CHANNEL = 2**21


def process(
    context: Context, function: Callable[..., object], args: tuple[Any, ...], name: str | None
) -> Process:
    context.require_configuring("pilot.process()")
    check_function(function, "pilot.process")
    graph = context.graph
    rank = len(graph.processes)
    context.transport.require_ranks(rank + 1)
    graph.processes.append(Process(rank, chosen_name(name, f"P{rank}")))
    graph.work[rank] = function, args
    return graph.processes[-1]


def check_function(function: Callable[..., object], call: str) -> None:
    if not callable(function):
        raise PilotError(
            f"{call}() takes a function, not {shown(function)}. Pass the function and its "
            f"arguments apart: {call}(work, 1)."
        )
    if _is_lazy(function):
        raise PilotError(
            f"{shown(function)} is a generator or async function, so calling it would run none of "
            f"its body. Give {call}() an ordinary function."
        )


def _is_lazy(function: Callable[..., object]) -> bool:
    # The flags of generators, coroutines and async generators. `inspect` is slow to import.
    return bool(getattr(getattr(function, "__code__", None), "co_flags", 0) & 0x2A0)


def channel(context: Context, writer: Process, reader: Process, name: str | None) -> Channel:
    return Channel(context, _channel_spec(context, writer, reader, name))


def typed_channel(
    context: Context, writer: Process, reader: Process, name: str | None, carries: object
) -> TypedChannel[Any]:
    codec = codec_for_type(carries, context.options.exact_dtypes)
    spec = _channel_spec(context, writer, reader, name)
    spec.carries = codec.note.text
    return TypedChannel(context, spec, codec)


def _channel_spec(
    context: Context, writer: Process, reader: Process, name: str | None
) -> ChannelSpec:
    context.require_configuring("pilot.channel()")
    _check_ends(context, writer, reader)
    return _add_spec(context, writer, reader, name)


def _add_spec(context: Context, writer: Process, reader: Process, name: str | None) -> ChannelSpec:
    specs = context.graph.channels
    specs.append(
        ChannelSpec(len(specs), chosen_name(name, "") or f"C{len(specs) + 1}", writer, reader)
    )
    return specs[-1]


def queue(
    context: Context,
    writer: Process,
    readers: Iterable[Process],
    carries: object,
    capacity: int | None,
    name: str | None,
) -> Queue[Any]:
    context.require_configuring("pilot.queue()")
    graph = context.graph
    name = chosen_name(name, f"Q{len(graph.queues) + 1}")
    readers = [graph.member(reader, "reader") for reader in as_list(readers, "readers")]
    if not readers:
        raise PilotError(
            f"queue {name!r} has no reader, so nobody could take its items. Declare at least one "
            "worker, as with range(max(pilot.size - 1, 1))."
        )
    if graph.member(writer, "writer") in readers:
        raise PilotError(f"{writer.name} writes queue {name!r}, and so cannot also read it.")
    _check_rim(readers, f"queue {name!r}", "among the readers")
    if capacity is not None:
        given: object = capacity
        if not isinstance(given, numbers.Integral) or not 1 <= capacity < 2**62:
            raise PilotError(
                "a queue's capacity is a whole number, 1 or more, or None for no limit; not "
                f"{shown(capacity)}."
            )
        capacity = int(capacity)
    codec = codec_for_type(carries, context.options.exact_dtypes)
    first = graph.queues[-1].links.stop if graph.queues else _FIRST_QUEUE_CHANNEL
    spec = QueueSpec(len(graph.bundles), name, writer, readers, codec.note.text, capacity, first)
    graph.bundles.append(spec)
    graph.queues.append(spec)
    return Queue(context, spec, codec)


def _check_ends(context: Context, writer: Process, reader: Process) -> None:
    if context.graph.member(writer, "writer") is context.graph.member(reader, "reader"):
        raise PilotError(
            f"a channel cannot lead from {writer.name} to itself, and so a hub cannot be on "
            "its own rim. Name two different processes."
        )


def bundle_of_processes(
    context: Context, kind: type[B], hub: Process, rim: Iterable[Process], name: str | None
) -> B:
    """Make a bundle, and a new channel for each process of its rim."""
    context.require_configuring(f"pilot.{kind._kind}()")
    hub_writes, _ = BUNDLE_KINDS[kind._kind]
    rim = as_list(rim, "rim")
    context.graph.member(hub, "hub")
    name = _bundle_name(context, name)
    ends = [(hub, other) if hub_writes else (other, hub) for other in rim]
    for writer, reader in ends:
        _check_ends(context, writer, reader)
    _check_rim(rim, f"{kind._kind} {name!r}")
    channels = [
        Channel(context, _add_spec(context, writer, reader, f"{name}[{index}]"))
        for index, (writer, reader) in enumerate(ends)
    ]
    return _bundle(context, kind, hub, channels, name)


def bundle_of_channels(
    context: Context, kind: type[B], channels: Iterable[Any], name: str | None
) -> B:
    if isinstance(channels, (Port, Queue)):
        raise PilotError(f"the channels must be a list, but is {shown(channels)}.")
    channels = as_list(channels, "channels")
    context.require_configuring(f"pilot.{kind._kind}()")
    hub_writes, _ = BUNDLE_KINDS[kind._kind]
    for given in channels:
        if isinstance(given, Queue):
            raise PilotError(
                f"{given._spec} cannot be in a {kind._kind}, since its items belong to no reader "
                "until one asks. Look at it with receive(timeout=...) or has_data()."
            )
        allowed = Port if kind._kind == "selector" else Channel
        if not isinstance(given, allowed) or given._context is not context:
            raise PilotError(f"a {kind._kind} takes this job's channels, not {shown(given)}.")
    hubs = list(dict.fromkeys(c.writer if hub_writes else c.reader for c in channels))
    if len(hubs) > 1:
        raise PilotError(
            f"the channels of a {kind._kind} need one {'writer' if hub_writes else 'reader'}, "
            f"but these have {hubs[0].name} and {hubs[1].name}. Make one {kind._kind} for each."
        )
    name = _bundle_name(context, name)
    label = f"{kind._kind} {name!r}"
    if kind._kind != "selector":
        _check_rim([c.reader if hub_writes else c.writer for c in channels], label)
    seen = set()
    for given in channels:
        if given._spec.bundle or given in seen:
            raise PilotError(
                f"{given._spec} is already in {given._spec.bundle or label}, and can be in one "
                "bundle only. Make another channel."
            )
        seen.add(given)
    return _bundle(context, kind, hubs[0] if hubs else None, channels, name)


def _check_rim(rim: list[Process], label: str, where: str = "on the rim") -> None:
    if len(set(rim)) < len(rim):
        twice = next(member for place, member in enumerate(rim) if member in rim[:place])
        raise PilotError(f"{twice.name} is {where} of {label} twice. List it once.")


def _bundle_name(context: Context, name: str | None) -> str:
    return chosen_name(name, f"B{len(context.graph.bundles) + 1}")


def _bundle(
    context: Context, kind: type[B], hub: Process | None, channels: list[Channel], name: str
) -> B:
    specs = [given._spec for given in channels]
    spec = BundleSpec(len(context.graph.bundles), name, kind._kind, hub, specs)
    context.graph.bundles.append(spec)
    for member in specs:
        member.bundle = spec
    return kind(context, spec, channels)


def team(context: Context, members: Iterable[Process], name: str | None) -> BundleSpec:
    context.require_configuring("pilot.team()")
    if not isinstance(members, Iterable):
        raise PilotError(f"pilot.team() takes a list of processes, not {shown(members)}.")
    graph = context.graph
    members = [graph.member(given, "member of a team") for given in members]
    name = chosen_name(name, f"T{1 + sum(bundle.kind == 'team' for bundle in graph.bundles)}")
    if not members:
        raise PilotError(f"team {name!r} has no members. List at least one, such as pi.MAIN.")
    if len(set(members)) < len(members):
        twice = next(member for place, member in enumerate(members) if member in members[:place])
        raise PilotError(f"{twice.name} is in team {name!r} twice. List it once.")
    spec = BundleSpec(len(graph.bundles), name, "team", members[0], [])
    spec.members = members
    graph.bundles.append(spec)
    return spec


def rename(thing: Process | Channel | Bundle, name: str | None) -> None:
    if isinstance(thing, Process):
        thing._name = chosen_name(name, "")
    else:
        thing._spec.name = chosen_name(name, "")
