"""C Pilot's PI_* names over pypilot, for porting a program line by line.

Arguments come in C's order, less the array sizes that Python knows, and outputs are returned.
A call in the wrong phase, or with the wrong kind of object, raises `PilotError`.
docs/classic.md lists the differences.
"""

import time as _time
import typing as _typing
from collections.abc import Callable as _Callable
from collections.abc import Sequence as _Sequence

from pypilot._api import declarations as _declarations
from pypilot._api import fan_in as _fan_in
from pypilot._api import fan_out as _fan_out
from pypilot._api.bundle import Bundle as PI_BUNDLE
from pypilot._api.channel import Channel as PI_CHANNEL
from pypilot._api.graph import MAIN as PI_MAIN
from pypilot._api.graph import Process as PI_PROCESS
from pypilot._api.graph import as_list as _as_list
from pypilot._api.selector import Selector as _Selector
from pypilot._base.errors import PilotError as _PilotError
from pypilot._base.place import user_place as _user_place
from pypilot._base.quoting import shown as _shown
from pypilot._format import lookup as _lookup
from pypilot._job import launch as _launch
from pypilot._job.pilot import Pilot as _Pilot
from pypilot._runtime.job import Job as _Job

_Any = _typing.Any
_B = _typing.TypeVar("_B", bound=PI_BUNDLE)

PI_BROADCAST, PI_SCATTER, PI_GATHER, PI_REDUCE, PI_SELECT = range(5)
PI_SAME, PI_REVERSE = range(2)

# C Pilot's error codes, for programs that pass one to PI_Abort.
PI_LOG_OPEN, PI_MALLOC_ERROR, PI_BUNDLE_INDEX = 1, 2, 3
PI_NULL_CHANNEL, PI_ENDPOINT_WRITER, PI_ENDPOINT_READER = 4, 5, 6
PI_NULL_FUNCTION, PI_ENDPOINT_DUPLICATE, PI_INSUFFICIENT_MPIPROCS = 7, 8, 9
PI_BUNDLED_CHANNEL, PI_ZERO_MEMBERS, PI_FORMAT_ARGS = 10, 11, 12
PI_WRONG_PHASE, PI_NULL_FORMAT, PI_BUNDLE_READEND = 13, 14, 15
PI_NULL_BUNDLE, PI_BUNDLE_DUPLICATE, PI_BUNDLE_USAGE = 16, 17, 18
PI_BUNDLE_WRITEEND, PI_SYSTEM_ERROR, PI_MAX_TAGS = 19, 20, 21
PI_THREAD_SUPPORT, PI_START_THREAD, PI_DEADLOCK = 22, 23, 24
PI_INVALID_OBJ, PI_BUNDLE_ALREADY, PI_OP_MISSING = 25, 26, 27
PI_OP_INVALID, PI_FORMAT_INVALID, PI_ARRAY_LENGTH = 28, 29, 30
PI_MPI_ERROR, PI_FORMAT_MISMATCH, PI_BOGUS_POINTER_ARG = 31, 32, 33

# Set these on the module (`classic.PI_CheckLevel = 3`) before PI_Configure. Only the check level
# has an effect: there is no banner to silence, and errors are always exceptions.
PI_CheckLevel = 1
PI_QuietMode = 0
PI_OnErrorReturn = 0
PI_Errno = 0

_KINDS: dict[int, type[PI_BUNDLE]] = {
    PI_BROADCAST: _fan_out.Broadcaster,
    PI_SCATTER: _fan_out.Scatterer,
    PI_GATHER: _fan_in.Gatherer,
    PI_REDUCE: _fan_in.Reducer,
    PI_SELECT: _Selector,
}


class _State:
    comm: _Any = None
    job: _Job | None = None
    block: _typing.ContextManager[None] | None = None
    timer_began: float | None = None


def _job() -> _Job:
    if _State.job is None:
        raise _PilotError("PI_Configure() must be called first.")
    return _State.job


def _pilot() -> _Pilot:
    return _Pilot(_job())


def _channel(given: object) -> PI_CHANNEL:
    if not isinstance(given, PI_CHANNEL):
        raise _PilotError(f"this call takes a channel from PI_CreateChannel, not {_shown(given)}.")
    return given


def _bundle(given: object, kind: type[_B]) -> _B:
    if not isinstance(given, kind):
        raise _PilotError(
            f"this call takes a {kind.__name__.lower()} from PI_CreateBundle, not {_shown(given)}. "
            "Check the bundle's usage."
        )
    return given


def PI_SetCommWorld(comm: _Any) -> None:
    """Use this mpi4py communicator in place of the whole job. Call it before `PI_Configure`."""
    _State.comm = comm


def PI_Configure(argv: list[str] | None = None) -> int:
    """Begin as `configure` does, and return the number of ranks, MAIN included."""
    _State.job = _launch.new_job(argv, _State.comm, PI_CheckLevel)
    return _pilot().size


def PI_CreateProcess(
    function: _Callable[[int, _Any], object], index: int = 0, data: _Any = None
) -> PI_PROCESS:
    """Declare that the next rank will run `function(index, data)`, as `Pilot.process` does."""
    return _pilot().process(function, index, data)


def PI_CreateChannel(writer: PI_PROCESS | None, reader: PI_PROCESS | None) -> PI_CHANNEL:
    """Declare a channel, as `Pilot.channel` does. None stands for `PI_MAIN`."""
    return _pilot().channel(writer or PI_MAIN, reader or PI_MAIN)


def PI_CopyChannels(direction: int, channels: _Sequence[PI_CHANNEL]) -> list[PI_CHANNEL]:
    """Declare a channel beside each of these, in the `PI_SAME` or the `PI_REVERSE` direction."""
    if direction not in (PI_SAME, PI_REVERSE):
        raise _PilotError(f"the direction must be PI_SAME or PI_REVERSE, not {_shown(direction)}.")
    ends = [(c.writer, c.reader) for c in map(_channel, _as_list(channels, "channels"))]
    return [PI_CreateChannel(*(pair if direction == PI_SAME else pair[::-1])) for pair in ends]


def PI_CreateBundle(usage: int, channels: _Sequence[PI_CHANNEL]) -> PI_BUNDLE:
    """Bundle channels that share an end, for a usage such as `PI_GATHER`. It never waits."""
    if usage not in _KINDS:
        raise _PilotError(
            "the usage must be PI_BROADCAST, PI_SCATTER, PI_GATHER, PI_REDUCE or PI_SELECT, "
            f"not {_shown(usage)}."
        )
    context = _job().context
    bundle = _declarations.bundle_of_channels(context, _KINDS[usage], channels, None)
    hub = context.graph.bundles[-1].hub or PI_MAIN
    _declarations.rename(bundle, f"{bundle.name}@P{hub.rank}")
    return bundle


def PI_SetName(thing: PI_PROCESS | PI_CHANNEL | PI_BUNDLE, name: str | None) -> None:
    """Name a worker, channel or bundle for errors, reports and traces, before the start."""
    _job().context.require_configuring("PI_SetName()")
    if thing is PI_MAIN or not isinstance(thing, (PI_PROCESS, PI_CHANNEL, PI_BUNDLE)):
        raise _PilotError(f"PI_SetName() takes a worker, channel or bundle, not {_shown(thing)}.")
    _declarations.rename(thing, name)


def PI_GetName(thing: PI_PROCESS | PI_CHANNEL | PI_BUNDLE | None = None) -> str:
    """Return a name: with no argument, the calling process's."""
    context = _job().context
    if thing is PI_MAIN or (thing is None and context.rank == 0):
        return "main"
    return context.graph.name_of(context.rank) if thing is None else thing.name


def PI_StartAll() -> int:
    """Wait for all ranks, and return 0 on MAIN. The workers run their functions and exit."""
    _State.block = _pilot().start()
    return 0


def PI_StopMain(status: int = 0) -> None:
    """Wait for the workers. The status goes only to the log, as in C."""
    _job().context.require_running("PI_StopMain()")
    if _State.block is None:
        raise _PilotError("only MAIN calls PI_StopMain(). A worker returns from its function.")
    PI_Log(f"PI_StopMain({status})")
    _State.block.__exit__(None, None, None)


def PI_Write(channel: PI_CHANNEL, fmt: str, *values: _Any) -> None:
    """Send one message. It waits and raises as `Channel.write` does."""
    (channel if type(channel) is PI_CHANNEL else _channel(channel)).write(fmt, *values)


def PI_Read(channel: PI_CHANNEL, fmt: str, *args: _Any) -> _Any:
    """Wait for the next message, and return its values. It raises as `Channel.read` does."""
    return (channel if type(channel) is PI_CHANNEL else _channel(channel)).read(fmt, *args)


def PI_ChannelHasData(channel: PI_CHANNEL) -> int:
    """Return 1 if a message is there to be read, or else 0. It never waits."""
    return int(_channel(channel).has_data())


def PI_Broadcast(bundle: PI_BUNDLE, fmt: str, *values: _Any) -> None:
    """Send one message to the whole rim. It waits and raises as `Broadcaster.broadcast` does."""
    _bundle(bundle, _fan_out.Broadcaster).broadcast(fmt, *values)


def PI_Scatter(bundle: PI_BUNDLE, fmt: str, *values: _Any) -> None:
    """Send each channel its share. It waits and raises as `Scatterer.scatter` does.

    Each term takes one share for each channel or, as in C, one flat array of them all.
    """
    scatterer = _bundle(bundle, _fan_out.Scatterer)
    fields = iter(_lookup.codec_to_write(fmt, values, False, False)[0].fields)
    arguments = [
        _shares(value, next(fields), len(scatterer)) if role == "value" else value
        for role, value in zip(_lookup.roles_of(fmt), values, strict=True)
    ]
    scatterer.scatter(fmt, *arguments)


def _shares(value: _Any, field: _Any, rim: int) -> _Any:
    """Cut a flat array into a share for each channel. Leave anything else as it is."""
    count = field.count if field.term.size else None
    if not count or not hasattr(value, "__len__") or len(value) != count * rim:
        return value
    # With one item each, a list of texts is as long as the flat array would be.
    if isinstance(value, (list, tuple)) and any(isinstance(item, (str, bytes)) for item in value):
        return value
    return [value[start : start + count] for start in range(0, len(value), count)]


def PI_Gather(bundle: PI_BUNDLE, fmt: str, *args: _Any) -> _Any:
    """Wait for a message from each channel, and return and raise as `Gatherer.gather` does."""
    return _bundle(bundle, _fan_in.Gatherer).gather(fmt, *args)


def PI_Reduce(bundle: PI_BUNDLE, fmt: str, *args: _Any) -> _Any:
    """Wait for a message from each channel, and combine and raise as `Reducer.reduce` does."""
    return _bundle(bundle, _fan_in.Reducer).reduce(fmt, *args)


def PI_Select(bundle: PI_BUNDLE) -> int:
    """Wait for a channel with a message, and return its index, as `Selector.select` does."""
    return _bundle(bundle, _Selector).select()


def PI_TrySelect(bundle: PI_BUNDLE) -> int:
    """Return the index of a ready channel, or -1. It never waits."""
    index = _bundle(bundle, _Selector).try_select()
    return -1 if index is None else index


def PI_GetBundleChannel(bundle: PI_BUNDLE, index: int) -> PI_CHANNEL:
    """Return a bundle's channel, counting from 0. Raises `PilotError` if there is none."""
    if not 0 <= index < PI_GetBundleSize(bundle):
        raise _PilotError(f"{bundle!r} has {len(bundle)} channels, from 0; none is {index}.")
    return bundle[index]


def PI_GetBundleSize(bundle: PI_BUNDLE) -> int:
    """Return the number of a bundle's channels."""
    return len(_bundle(bundle, PI_BUNDLE))


def PI_StartTime() -> None:
    """Start this process's timer, which `PI_EndTime` reads."""
    _State.timer_began = _time.perf_counter()


def PI_EndTime() -> float:
    """Return the seconds since this process called PI_StartTime."""
    if _State.timer_began is None:
        raise _PilotError("PI_EndTime() has no start to measure from. Call PI_StartTime() first.")
    return _time.perf_counter() - _State.timer_began


def PI_IsLogging() -> int:
    """Return 1 if a trace or a call log is being recorded, or else 0."""
    return int(_job().context.options.recording)


def PI_Log(text: str) -> None:
    """Put a note in the trace and the call log, if there is one."""
    _pilot().log(text)


def PI_Abort(
    code: int, text: str = "", file: str | None = None, line: int | None = None
) -> _typing.NoReturn:
    """End every process at once. The status is `code`, or 1 if that would mean success."""
    job = _State.job or _launch.new_job([], _State.comm)
    _launch.abort(job, text, code, _user_place() if file is None else f"{file}:{line}")
