"""Pilot-style processes, channels and bundles for Python, over MPI."""

import importlib as _importlib
import typing as _typing

if _typing.TYPE_CHECKING:
    from pypilot._core.bundle import Bundle as Bundle
    from pypilot._core.channel import Channel as Channel
    from pypilot._core.errors import ChannelClosed as ChannelClosed
    from pypilot._core.errors import FormatError as FormatError
    from pypilot._core.errors import FormatMismatch as FormatMismatch
    from pypilot._core.errors import PilotError as PilotError
    from pypilot._core.fan_in import Gatherer as Gatherer
    from pypilot._core.fan_in import Reducer as Reducer
    from pypilot._core.fan_out import Broadcaster as Broadcaster
    from pypilot._core.fan_out import Scatterer as Scatterer
    from pypilot._core.graph import MAIN as MAIN
    from pypilot._core.graph import Process as Process
    from pypilot._core.pilot import Pilot as Pilot
    from pypilot._core.pilot import configure as configure
    from pypilot._core.selector import Selector as Selector
    from pypilot._farm.errors import TaskError as TaskError
    from pypilot._farm.executor import Farm as Farm

# Each name is imported on first use, so that a program pays only for what it needs.
_HOMES = {
    "MAIN": "_core.graph",
    "Broadcaster": "_core.fan_out",
    "Bundle": "_core.bundle",
    "Channel": "_core.channel",
    "ChannelClosed": "_core.errors",
    "Farm": "_farm.executor",
    "FormatError": "_core.errors",
    "FormatMismatch": "_core.errors",
    "Gatherer": "_core.fan_in",
    "Pilot": "_core.pilot",
    "PilotError": "_core.errors",
    "Process": "_core.graph",
    "Reducer": "_core.fan_in",
    "Scatterer": "_core.fan_out",
    "Selector": "_core.selector",
    "TaskError": "_farm.errors",
    "configure": "_core.pilot",
}

if not _typing.TYPE_CHECKING:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        home = "_cli.notebook" if name == "load_ipython_extension" else _HOMES.get(name)
        if home is None:
            raise AttributeError(f"module 'pypilot' has no attribute {name!r}")
        globals()[name] = getattr(_importlib.import_module(f"pypilot.{home}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})
