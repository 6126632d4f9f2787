"""A rank's part in the watch, from the start of MPI to its end.

A thread sends the hub what is new ten times a second, and carries out its orders. If the hub
cannot be reached, or is lost, the program goes on unwatched.
"""

import _socket
import _thread
import contextlib
import os
import select
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, NoReturn

from mpi4py import MPI

from pypilot._base import lending
from pypilot._base.errors import PilotError
from pypilot._base.failure import Failure
from pypilot._base.options import Options, take_options
from pypilot._base.stderr import warn
from pypilot._os.bare import bare_command
from pypilot._os.invitation import Invitation
from pypilot._runtime.marks import marks
from pypilot._runtime.output import print_last_words, rescue_output
from pypilot._runtime.picture import FINISHED, Report
from pypilot._watch import entries
from pypilot._watch.environment import ROLE, START
from pypilot._watch.messages import Order, encoded, take_messages
from pypilot._watch.rank import unseen
from pypilot._watch.rank.exits import Exits
from pypilot._watch.rank.gate import Gate
from pypilot._watch.rank.methods import Methods
from pypilot._watch.rank.primitives import close_after_python
from pypilot._watch.rank.tracker import Tracker
from pypilot._watch.rank.updates import Updates

_TICK_SECONDS = 0.1
# A rank waits this long for the hub: after it has failed, and before it leaves.
_FAILURE_PATIENCE, _LEAVING_PATIENCE = 1.5, 30.0


def begin_session(invitation: str, at_exit: list[Callable[[], None]]) -> None:
    # The ranks that a job spawns inherit its environment, but have a COMM_WORLD of their own.
    if MPI.Comm.Get_parent():
        return
    try:
        options = take_options(None)
    except PilotError as error:
        sys.exit(f"pypilot: {error}")
    if invitation.startswith(START):
        invitation = _start_hub(invitation.removeprefix(START))
    tracker = Tracker()
    if options.recording:
        from pypilot._watch.rank.tracing import Tracer

        tracker.tracer = Tracer(options)
    rank, size = MPI.COMM_WORLD.Get_rank(), MPI.COMM_WORLD.Get_size()
    if invitation and (link := Invitation(invitation).accept(f"{ROLE}{size}", rank)):
        Session(link, tracker, options).start(at_exit)
    else:
        warn(f"rank {rank} cannot reach the hub of the watch, so its calls are not checked.")


def _start_hub(module: str) -> str:
    """It is a process of its own, so that it goes on while rank 0 holds the GIL, or has left."""
    world, invitation = MPI.COMM_WORLD, ""
    if hosts := world.gather(os.uname().nodename):
        import subprocess

        command = [*bare_command(module), str(len(hosts)), str(len(set(hosts)))]
        quiet = subprocess.DEVNULL
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            invitation = subprocess.check_output(command, stdin=quiet, stderr=quiet, text=True)
    return str(world.bcast(invitation))


class Session:
    def __init__(self, link: _socket.socket, tracker: Tracker, options: Options) -> None:
        link.settimeout(None)
        self._link, self._tracker, self._options = link, tracker, options
        self._rank, self._size = MPI.COMM_WORLD.Get_rank(), MPI.COMM_WORLD.Get_size()
        self._name = f"rank {self._rank}"
        self._gate = Gate(self._announce_gate, lambda: self._is_over)
        self._methods = Methods(tracker, self._gate, options.unbuffered)
        self._updates = Updates(tracker, self._methods.new_communicators)
        self._sending = threading.RLock()
        self._said: object = None
        self._question = 0
        self._is_over = self._is_ending = False
        self._may_leave = threading.Event()

    def start(self, at_exit: list[Callable[[], None]]) -> None:
        self._methods.install()
        lending.listeners.append(self._methods.adopt)
        at_exit.append(Exits(self._name, self._fail, self._finish).at_exit)
        os.register_at_fork(after_in_child=self._in_forked_child)
        marks.connect()
        if marks.job is None:
            marks.introduce(self._name)
        marks.amend = self._report
        # `threading` would count it among the program's threads.
        _thread.start_new_thread(self._serve, ())

    def _serve(self) -> None:
        try:
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            unread, due, poller = bytearray(), time.monotonic() + _TICK_SECONDS, select.poll()
            poller.register(self._link, select.POLLIN)
            while not self._may_leave.is_set():
                if poller.poll(max(0, due - time.monotonic()) * 1000):
                    if not (chunk := self._link.recv(1 << 16)):
                        return
                    unread += chunk
                    for order in take_messages(unread):
                        self._obey(order)
                else:
                    due = time.monotonic() + _TICK_SECONDS
                    self._updates.look()
                    self._send()
        except OSError:
            pass
        except Exception:
            self._link.shutdown(_socket.SHUT_RDWR)  # Or the others would wait for it at a gate.
            raise
        finally:
            self._tracker.sites.thread = 0
            self._is_over = True
            self._may_leave.set()

    def _obey(self, order: Order) -> None:
        if order.is_ending:
            self._is_ending = True
            rescue_output()
            if order.failures or order.stuck:
                self._end(order)
        elif order.opens is not None:
            self._gate.open(order.opens)
        elif order.may_leave:
            self._may_leave.set()
        else:
            self._question = order.question
            self._send(has_native_code=unseen.has_native_code())

    def _send(self, **facts: Any) -> None:
        with self._sending:
            if self._is_over:
                return
            self._is_over = bool(facts.get("is_last"))
            job = self._job_state(False)
            update = self._updates.make(self._is_over or job is not None)
            if update.blocked:
                job = self._job_state(True)
            elif job != self._job_state(False):
                job = None
            update = update._replace(job=job, question=self._question, **facts)
            if any(update[:5]) or facts or update[5:9] != self._said:
                self._said = update[5:9]
                self._link.sendall(encoded(update))

    def _announce_gate(self, communicator: int, size: int) -> bool:
        with contextlib.suppress(OSError):
            self._send(gate=(communicator, size))
            return True
        return False

    def _job_state(self, is_blocked: bool) -> Any:
        if (job := marks.job) is None or self._is_over:
            return None
        from pypilot._watch.rank.in_job import job_state

        with contextlib.suppress(RuntimeError):  # The job has moved meanwhile.
            state = job_state(job, is_blocked)
            return state if state and self._updates.is_alone() else None
        return None

    def _report(self, of_job: Report | None) -> Report:
        if self._is_over and self._may_leave.is_set() and MPI.Is_finalized():
            return of_job or Report(self._rank, self._name, FINISHED)
        return self._updates.report(self._rank, self._name, of_job)

    def _fail(self, failure: Failure) -> None:
        """End the job, unless there is nobody else in it."""
        if tracer := self._tracker.tracer:
            tracer.failed(failure)
        if self._size == 1 or self._is_over:
            return
        rescue_output()
        raised, communicators = self._tracker.last_error
        for known in communicators if raised == id(failure.error) else ():
            # Nothing follows that call, so what was seen up to it is right.
            known.doubt = entries.SURE if known.doubt == entries.RAISED else known.doubt
        with contextlib.suppress(OSError, KeyboardInterrupt):
            has_native_code = unseen.has_native_code()
            self._send(failure=failure._replace(error=None), has_native_code=has_native_code)
            time.sleep(_FAILURE_PATIENCE)
            time.sleep(2 * _FAILURE_PATIENCE * self._is_ending)
        self._end(Order(failures=[failure]))

    def _finish(self, exit_failure: Failure | None, is_exiting: bool) -> None:
        """The last rank to come here learns of any mismatch. The others need not wait for it."""
        self._methods.remove()
        if not self._is_over:
            rescue_output()
            with contextlib.suppress(OSError):
                has_native_code = self._size > 1 and unseen.has_native_code()
                self._send(is_last=True, failure=exit_failure, has_native_code=has_native_code)
                self._may_leave.wait(_LEAVING_PATIENCE)
                # Until then, the destructors of the program's objects may still call MPI.
                if is_exiting:
                    close_after_python(self._link)
                else:
                    self._link.shutdown(_socket.SHUT_RDWR)
        if tracer := self._tracker.tracer:
            self._tracker.tracer = None
            # A program that calls `Finalize` may be handling the exception.
            tracer.finish(exit_failure if is_exiting else None)

    def _in_forked_child(self) -> None:
        self._is_over, self._tracker.tracer = True, None
        self._methods.remove()
        self._link.close()

    def _end(self, order: Order) -> NoReturn:
        from pypilot._deadlock.report import Names, deadlock_failure
        from pypilot._transport.mpi import abort_job

        self._sending.acquire()
        failures = list(order.failures)
        try:
            if order.stuck:
                names = Names([f"rank {rank}" for rank in range(self._size)], [])
                if (job := marks.job) and job.transport.is_lasting:
                    graph = job.context.graph
                    channels = [channel.name for channel in graph.channels]
                    names = Names([graph.name_of(rank) for rank in range(self._size)], channels)
                failures.append(deadlock_failure(order.stuck, names, self._options.unbuffered))
            if tracer := self._tracker.tracer:
                tracer.ended(failures[-1], order.stuck)
        finally:
            print_last_words("\n".join(failure.report for failure in failures))
            status = failures[0].status if failures else 1
            marks.tell("fails", status)
            abort_job(status)
