"""Pilot-style processes, channels and bundles for Python, over MPI."""

import importlib as _importlib
import os as _system
import sys as _sys
import typing as _typing

if _typing.TYPE_CHECKING:
    from pypilot._api.bundle import Bundle as Bundle
    from pypilot._api.channel import Channel as Channel
    from pypilot._api.fan_in import Gatherer as Gatherer
    from pypilot._api.fan_in import Reducer as Reducer
    from pypilot._api.fan_out import Broadcaster as Broadcaster
    from pypilot._api.fan_out import Scatterer as Scatterer
    from pypilot._api.graph import MAIN as MAIN
    from pypilot._api.graph import Process as Process
    from pypilot._api.grid import Grid as Grid
    from pypilot._api.pending import Pending as Pending
    from pypilot._api.selector import Selector as Selector
    from pypilot._api.team import Team as Team
    from pypilot._api.typed import Queue as Queue
    from pypilot._api.typed import TypedChannel as TypedChannel
    from pypilot._base.errors import ChannelClosed as ChannelClosed
    from pypilot._base.errors import Deadlock as Deadlock
    from pypilot._base.errors import FormatError as FormatError
    from pypilot._base.errors import FormatMismatch as FormatMismatch
    from pypilot._base.errors import PilotError as PilotError
    from pypilot._farm.errors import TaskError as TaskError
    from pypilot._farm.executor import Farm as Farm
    from pypilot._farm.seeding import task as task
    from pypilot._job.pilot import Pilot as Pilot
    from pypilot._job.pilot import configure as configure
    from pypilot._job.spmd import spmd as spmd
    from pypilot._shipping.sharing import Shared as Shared

# Each name is imported on first use, so that a program pays only for what it needs.
_HOMES = {
    "MAIN": "_api.graph",
    "Broadcaster": "_api.fan_out",
    "Bundle": "_api.bundle",
    "Channel": "_api.channel",
    "ChannelClosed": "_base.errors",
    "Deadlock": "_base.errors",
    "Farm": "_farm.executor",
    "FormatError": "_base.errors",
    "FormatMismatch": "_base.errors",
    "Gatherer": "_api.fan_in",
    "Grid": "_api.grid",
    "Pending": "_api.pending",
    "Pilot": "_job.pilot",
    "PilotError": "_base.errors",
    "Process": "_api.graph",
    "Queue": "_api.typed",
    "Reducer": "_api.fan_in",
    "Scatterer": "_api.fan_out",
    "Selector": "_api.selector",
    "Shared": "_shipping.sharing",
    "TaskError": "_farm.errors",
    "Team": "_api.team",
    "TypedChannel": "_api.typed",
    "configure": "_job.pilot",
    "spmd": "_job.spmd",
    "task": "_farm.seeding",
}

if _system.environ.get("PYPILOT_PLAIN", "") not in ("", "0"):
    _importlib.import_module("pypilot._base.compiled").prefer_sources()

_importlib.import_module("pypilot._base.options").claim_options()

if "_PYPILOT_SIMULATED" in _system.environ:  # A simulation has started this command as a rank.
    _importlib.import_module("pypilot._debug.rank").offer_part()

if "joblib" in _sys.modules:  # The program may choose this backend before it makes a farm.
    _importlib.import_module("pypilot._farm.joblib_hook").register()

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
