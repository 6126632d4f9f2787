"""One configuration's life on this rank: configuring, running, and the clean end."""

from __future__ import annotations

import enum
import io
import os
import sys
import time
from typing import TYPE_CHECKING

from pypilot._core import wire
from pypilot._core.courier import Courier
from pypilot._core.ending import Ending, Unbreakable
from pypilot._core.errors import PilotError
from pypilot._core.failure import Failure, flush_output
from pypilot._core.graph import Graph, Process
from pypilot._core.muster import Muster, Roll, first_difference
from pypilot._core.node import Node
from pypilot._core.options import Options
from pypilot._core.plan import Signature
from pypilot._core.signals import Signals
from pypilot._deadlock.exchange import Exchange, seniorities
from pypilot._deadlock.watch import Watch

if TYPE_CHECKING:
    from pypilot._core.bundle import Bundle
    from pypilot._core.channel import Channel
    from pypilot._core.observer import Observer
    from pypilot._transport.link import Link

_MOST_SHORTCUTS = 64


class Phase(enum.Enum):
    CONFIGURING = enum.auto()
    RUNNING = enum.auto()
    FINISHING = enum.auto()
    OVER = enum.auto()


class Job:
    def __init__(self, link: Link | None) -> None:
        self.began = time.perf_counter()
        self.pid = os.getpid()
        self.rank, self.size = (link.rank, link.size) if link else (0, 1)
        self.phase = Phase.CONFIGURING
        self.is_running = False
        # After `start`, unlike `run`, the workers are gone for good.
        self.workers_exit = False
        self.options = Options()
        self.graph = Graph()
        self.node = Node(link) if link else None
        self.observer: Observer | None = None
        self.watch: Watch | None = None
        self.has_courier = bool(link and link.allows_threads)
        self.signals = Signals(watch_interrupts=self.has_courier)
        self.ending = Ending(self)
        self.unbreakable = Unbreakable(self)
        self._early_notes: list[str] = []
        self._courier = Courier(self._chores, self.who) if self.has_courier else None
        if link and self._courier:
            link.before_finalize(self._courier.retire)
        # An abort, a crash or SIGTERM loses what is buffered.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(line_buffering=True)

    @property
    def who(self) -> str:
        if self.rank < len(self.graph.processes):
            return f"process {self.graph.name_of(self.rank)!r} (rank {self.rank})"
        return f"rank {self.rank}"

    @property
    def is_active(self) -> bool:
        return self.phase is not Phase.OVER

    def require_configuring(self, call: str) -> None:
        if self.phase is not Phase.CONFIGURING:
            raise PilotError(
                f"{call} belongs to the configuration phase, which is over. Call it between "
                "pi.configure() and pilot.start() or pilot.run()."
            )

    def require_running(self, call: str) -> None:
        if not self.is_running:
            when = "has not started" if self.phase is Phase.CONFIGURING else "has finished"
            raise PilotError(
                f"{call} belongs to the running phase, and the job {when}. Call it in a "
                "process's function, or inside `with pilot.start():`."
            )

    def wrong_caller(self, call: str, subject: str, role: str, owner: Process | None) -> PilotError:
        self.require_running(f"{call}() on {subject}")
        assert owner
        return PilotError(
            f"{self.graph.name_of(self.rank)} called {call}() on {subject}, but only {role}, "
            f"{owner.name}, may. Check which end each process holds: writers come first."
        )

    def kind_of_message(self, size: int, may_meet: bool) -> int:
        if self.options.unbuffered:
            return wire.MEETING if may_meet else wire.LARGE
        if size <= wire.SMALL_LIMIT:
            return wire.SMALL
        return wire.MEETING if may_meet and size >= wire.MEETING_SIZE else wire.LARGE

    def may_shortcut(self, existing: int) -> bool:
        return self.has_courier and not self.options.unbuffered and existing < _MOST_SHORTCUTS

    def show_name(self) -> None:
        if self._courier:
            self._courier.relabel(self.who)

    def log(self, text: str) -> None:
        if self.observer:
            self.observer.note(text)
        elif self.phase is Phase.CONFIGURING and self.options.recording:
            self._early_notes.append(text)

    def prepare_to_record(self, made: Channel | Bundle) -> None:
        """Let the recorder see even the calls of a method that was taken before the start."""
        if self.options.recording:
            from pypilot._trace.forwarding import forward_calls

            forward_calls(made)

    def start(self) -> None:
        if self.node:
            self._connect(self.node)
        if self.options.recording:
            self._start_recording()
        self.phase, self.is_running = Phase.RUNNING, True

    def _connect(self, node: Node) -> None:
        # Another rank may start, and send, before this one hears that the muster is complete.
        for channel in self.graph.channels:
            channel._connect()
        ends = [(channel.writer.rank, channel.reader.rank) for channel in self.graph.channels]
        exchange = Exchange(self.rank, seniorities(self.size, ends))
        self.watch = Watch(node, exchange, self.ending.on_deadlock)
        self.show_name()

        options = self.options
        outline = [
            *self.graph.outline(),
            f"the options d={options.unbuffered}, j={options.trace}, c={options.call_log}, "
            f"log={options.log_name is not None}",
        ]
        muster = Muster(node.link, outline)
        with node:
            node.serve_until(muster.is_complete)
        roll = muster.roll()
        if roll.leaver is not None:
            self.ending.fail(self.early_exit(roll))
        if roll.graphs_differ:
            # The phase stays, so that if this error is not caught it is printed once.
            raise first_difference(node.link, outline)

    def early_exit(self, roll: Roll) -> Failure:
        report = (
            f"pypilot: process {self.graph.name_of(roll.leaver or 0)!r} (rank {roll.leaver}) "
            "exited during configuration, while others went on to start. Every rank must reach "
            "pilot.start() or pilot.run()."
        )
        return Failure(report, roll.leaver_status or 1, "early exit")

    def _start_recording(self) -> None:
        from pypilot._core.observer import Session
        from pypilot._trace.recorder import Recorder

        link = self.node.link if self.node else None
        self.observer = Recorder(
            Session(
                self.graph,
                self.rank,
                self.size,
                self.options,
                link.allgather if link else lambda value: [value],
                link.clock_offset if link else lambda clock: 0,
            )
        )
        for text in self._early_notes:
            self.observer.note(text)

    def finish(self) -> None:
        """Wait for all processes, so that nothing is in flight when MPI ends."""
        if self.observer:
            self.observer.finished()
        self._stop_running(Phase.FINISHING)
        if node := self.node:
            flush_output()
            with node:
                node.announce_finish()
                peers = node.peers()
                node.serve_until(lambda: len(node.finished_peers) == len(peers))
                self._warn_of_unread_messages()
                node.finish_sending()
                node.serve_until(node.link.start_maximum([0])[0])
        if self.observer:
            self.observer.close()
        self.close()

    def close(self) -> None:
        self._stop_running(Phase.OVER)
        if self._courier:
            self._courier.retire()
        self.observer = None
        if self.node and self.node.link.is_usable():
            self.node.link.close()
        # A crash after the job is reported too, unless pypilot was a guest in another program.
        if not self.workers_exit and not (self.node and self.node.link.lasting):
            self.release()

    def release(self) -> None:
        """Give the process back as it was found."""
        self.signals.restore()
        if self._courier:
            self._courier.dismiss()

    def _stop_running(self, phase: Phase) -> None:
        self.phase, self.is_running = phase, False
        for channel in self.graph.channels:
            channel._forget_shortcuts()

    def _chores(self) -> bool:
        assert self.node
        try:
            if self.signals.interrupt_is_overdue():
                self.ending.on_overdue_interrupt()
            return self.node.tend()
        except Exception as error:
            self.ending.on_exception(error)

    def _warn_of_unread_messages(self) -> None:
        for channel in self.graph.channels:
            if channel.reader.rank != self.rank:
                continue
            if unread := channel._inlet.unread():
                first = Signature.unpack(wire.signature_of(unread[0])).text
                what = "1 message" if len(unread) == 1 else f"{len(unread)} messages"
                sys.stderr.write(
                    f"pypilot: warning: {what} on {channel._label} went unread; "
                    f'{"it" if len(unread) == 1 else "the first"} has the format "{first}".\n'
                )
