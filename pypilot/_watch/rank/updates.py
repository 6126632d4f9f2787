"""Makes a rank's updates for the hub, on any thread and without MPI.

The program's thread may wake at any moment. What is read of a wait counts only if the tracker's
serial number was the same before and after.
"""

import sys
import time
from collections import deque
from typing import Any

from pypilot._base.place import is_internal, shortened
from pypilot._runtime.picture import COMPUTING, WAITING, Frame, Report, place_in
from pypilot._watch import entries
from pypilot._watch.messages import Blocked, Declaration, Part, Update, terms_of
from pypilot._watch.rank import unseen
from pypilot._watch.rank.records import Communicator, Operation
from pypilot._watch.rank.tracker import Tracker

# A call is blocked once it has been seen this often. If its thread has hardly run meanwhile, the
# host may be too busy to let it return, and it is given longer.
_LOOKS, _LOOKS_IF_STARVED = 3, 10
_STARVED_SECONDS = 0.02
_TAKING = (entries.RECEIVE, entries.PROBE)


class Updates:
    def __init__(self, tracker: Tracker, new: deque[Communicator]) -> None:
        self._tracker, self._new = tracker, new
        self._thread = tracker.sites.thread
        self._doubts: dict[Communicator, int] = {}
        self._places_sent = 0
        self._clock = None
        if hasattr(time, "pthread_getcpuclockid"):
            self._clock = time.pthread_getcpuclockid(self._thread)
        self._serial = self._looks = 0
        self._first_seen, self._used_then = time.monotonic(), 0.0
        self._wait: Update | None = None

    def look(self) -> None:
        """Call this at each tick."""
        serial = self._tracker.serial
        if serial != self._serial or (serial & 1 and not self._is_inside_mpi()):
            self._serial, self._looks, self._wait = serial, 0, None
            self._first_seen, self._used_then = time.monotonic(), self._processor_time()
        else:
            self._looks += 1

    def make(self, stands_still: bool = False) -> Update:
        """`stands_still` says that the rank has finished, or waits in one of pypilot's calls."""
        serial = self._tracker.serial
        update = self._news()
        if stands_still:
            return update._replace(receives=list(self._receives(()).values()))
        if not (serial & 1 and serial == self._serial and self._looks):
            return update
        if not self._has_waited_long():
            return update._replace(is_settling=True)
        if self.is_alone():
            self._wait = self._wait or self._describe_wait(serial)
            if self._wait and self._tracker.serial == serial:
                return update._replace(blocked=self._wait.blocked, receives=self._wait.receives)
        return update

    def is_alone(self) -> bool:
        return not unseen.has_active_threads(self._thread)

    def report(self, rank: int, name: str, otherwise: Report | None) -> Report:
        """Give the answer to `pypilot status`."""
        tracker, stack = self._tracker, self._stack()
        serial, method, operations = tracker.serial, tracker.method, list(tracker.operations)
        seconds = round(time.monotonic() - self._first_seen, 3) if serial == self._serial else 0.0
        report = otherwise or Report(rank, name, COMPUTING, seconds, place_in(stack), stack)
        begun = [(known.number, known.collectives.total) for known in list(self._doubts)]
        report = report._replace(begun=[*report.begun, *begun])
        calls = [call for call in operations if call and call.role]
        if not (serial & 1 and method and calls) or method.is_poll or method.returns_request:
            return report
        parts, first = [self._part(call, 0) for call in calls], calls[0]
        if receives := [call for call in calls if call.role in _TAKING]:
            calls, action = receives, "to send"
        else:
            action = "to join the call" if first.role == entries.COLLECTIVE else "to receive"
        peers: set[int] = set()
        for call in calls:
            ranks, is_open = call.communicator.ranks, call.peer < 0
            is_open |= call.role == entries.COLLECTIVE
            peers |= set(ranks) - {rank} if is_open else {ranks[call.peer]}
        is_collective = calls[0].role == entries.COLLECTIVE
        known = first.communicator
        return report._replace(
            state=WAITING,
            seconds=seconds,
            call=f"{method.name}({terms_of(method.name, parts)})",
            subjects=[f"communicator {known.name!r}"],
            waits_for=sorted(peers),
            action=action,
            any_suffices=method.any_suffices or calls[0].peer < 0,
            team_call=(known.number, first.number, sorted(peers)) if is_collective else None,
        )

    def _news(self) -> Update:
        declared, logs, doubts, freed = [], [], [], []
        while self._new:
            known = self._new.popleft()
            self._doubts[known] = entries.SURE
            ranks = None if known.member else known.ranks
            declared.append(Declaration(known.number, known.name, known.member, ranks))
        for known, doubt in list(self._doubts.items()):
            is_freed = known.is_freed
            streams = [(entries.COLLECTIVES_KEY, known.collectives), *known.streams.copy().items()]
            logs += [(known.number, key, log.take()) for key, log in streams if not log.is_empty()]
            if (now := known.doubt) != doubt:
                self._doubts[known] = now
                doubts.append((known.number, now))
            if is_freed:
                del self._doubts[known]
                freed.append(known.number)
        sites = self._tracker.sites.known[self._places_sent :]
        self._places_sent += len(sites)
        return Update([_place_of(site) for site in sites], declared, logs, doubts, freed)

    def _has_waited_long(self) -> bool:
        has_run = self._processor_time() > self._used_then + _STARVED_SECONDS
        return self._looks >= (_LOOKS if has_run else _LOOKS_IF_STARVED)

    def _processor_time(self) -> float:
        try:
            return 0.0 if self._clock is None else time.clock_gettime(self._clock)
        except OSError:  # The thread has ended.
            return 0.0

    def _is_inside_mpi(self) -> bool:
        """mpi4py may be running the program's code instead, to pickle or to reduce."""
        frame = sys._current_frames().get(self._thread)
        while frame and is_internal(frame.f_code.co_filename):
            frame = frame.f_back
        site = self._tracker.sites.known[self._tracker.site]
        return bool(frame and site and site[0] is frame.f_code and site[1] == frame.f_lasti)

    def _describe_wait(self, serial: int) -> Update | None:
        method, operations = self._tracker.method, list(self._tracker.operations)
        if method is None or method.is_poll or method.returns_request:
            return None
        receives = self._receives(operations)
        parts = tuple(call and (receives.get(call) or self._part(call, 0)) for call in operations)
        blocked = Blocked(serial, method.name, place_in(self._stack()), parts, method.any_suffices)
        return Update(blocked=blocked, receives=list(receives.values()))

    def _receives(self, operations: Any) -> dict[Operation, Part]:
        posted = [call for known in self._doubts for call in known.receives.copy()]
        posted += [call for call in operations if call and call.role in _TAKING]
        return {call: self._part(call, place) for place, call in enumerate(dict.fromkeys(posted))}

    def _part(self, call: Operation, place: int) -> Part:
        known, role = call.communicator, call.role
        if role == entries.COLLECTIVE:
            place = call.number
        elif role in (entries.SEND, entries.SYNCHRONOUS_SEND) and call.log:
            key = call.tag << entries.TAG_SHIFT | call.peer << entries.PEER_SHIFT
            # If its log has been dropped, any number may have followed it.
            place = call.log.total - call.number if known.streams.get(key) is call.log else 1 << 62
        name = call.method.name
        return Part(known.number, role, name, call.peer, call.tag, place, call.size, call.site)

    def _stack(self) -> list[Frame]:
        frame, stack = sys._current_frames().get(self._thread), []
        while frame:
            if not is_internal(frame.f_code.co_filename):
                stack.append((frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_name))
            frame = frame.f_back
        return stack[::-1]


def _place_of(site: Any) -> str:
    if site is None:
        return "an unknown place"
    code, instruction = site
    lines = (line for start, stop, line in code.co_lines() if start <= instruction < stop)
    return f"{shortened(code.co_filename)}:{next(lines, 0)}"
