"""Finds what this process is doing, from any thread, without MPI and without slowing its calls.

The helper thread compares the counts of messages a few times a second. While they stand still, it
has a few of the polls timed. A loop that uses little of the processor between its empty polls is
polling, and any other is computing.
"""

import contextlib
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from types import FrameType
from typing import NamedTuple

from pypilot._api.context import Context, Phase
from pypilot._api.graph import BundleSpec, ChannelSpec
from pypilot._base.place import is_internal, user_place
from pypilot._base.subject import QUEUE, TEAM
from pypilot._deadlock.analysis import BEGUN, SENT, Attendance, Call, Counter, Need
from pypilot._deadlock.report import ACTIONS, action_in, call_text
from pypilot._runtime.picture import COMPUTING, FINISHED, POLLING, WAITING, Frame, Report, place_in

_SAMPLE_SECONDS = 0.25
# A hub of many channels takes longer to count, and so does it less often.
_SECONDS_PER_END = 0.002
_TIMED_POLLS = 128
_RECENT_SECONDS = 3.0
# Processor time between two polls: what a bare loop may need, and what is surely work.
_LOOP_SECONDS = 8e-6
_WORK_SECONDS = 2e-3
_COLD_LOOP_SECONDS, _COLD_TIMEOUT_SECONDS = 40e-6, 250e-6
_QUICK_POLLS = ("has_data", "is_closed", "try_select", "done")
# What pypilot's own threads may use meanwhile.
_OWN_SHARE = 0.03


class Poll(NamedTuple):
    """An empty poll, with what came between the one before and it."""

    ended: float
    cycle: float
    pause: float  # The part of the cycle that was outside the polls, or 0 if it never slept.
    processor_time: float
    call: str = ""
    subject: ChannelSpec | BundleSpec | None = None
    place: str = ""
    thread: int = 0
    peer: int | None = None  # The one member of a team that it asks about.


def has_worked(polls: list[Poll]) -> bool:
    """Return whether the program has done more than loop or sleep between these polls."""
    if any(poll.processor_time > _WORK_SECONDS + _OWN_SHARE * poll.cycle for poll in polls):
        return True
    # Medians leave out the cycles in which another process had the core.
    pause = sorted(poll.pause for poll in polls)[len(polls) // 2]
    cycle = sorted(poll.cycle for poll in polls)[len(polls) // 2]
    # After a poll that gave up the core, even a bare loop is slow, and more so with an exception.
    has_timeouts = any(poll.call not in _QUICK_POLLS for poll in polls)
    cold = min(cycle / 3, _COLD_TIMEOUT_SECONDS if has_timeouts else _COLD_LOOP_SECONDS)
    used = sum(poll.processor_time for poll in polls) / len(polls)
    return used > max(_LOOP_SECONDS, cold, pause / 3)


class Activity:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._thread = threading.get_ident()
        self._polls: deque[Poll] = deque(maxlen=_TIMED_POLLS)
        # The time and processor time as the last poll ended, and what had passed as this one began.
        self._left: tuple[float, float] | None = None
        self._gap: tuple[float, float, float] | None = None
        self._sleeps = 0
        self._counts: dict[Counter, int] = {}
        self._state = COMPUTING
        self._next_sample = self._state_began = self._active_at = time.monotonic()
        self._moved_at = self._active_at
        self._stack_at_interrupt: list[Frame] | None = None
        self.is_meeting = self.is_leaving = False
        self.after_poll: Callable[[], None] = lambda: None
        context.on_poll = self._on_poll

    @property
    def idle_seconds(self) -> float:
        """For how long it has only waited, polled or been finished, with no message moved."""
        return time.monotonic() - self._active_at

    @property
    def _period(self) -> float:
        return _SAMPLE_SECONDS + _SECONDS_PER_END * len(self._context.node.ends)

    def sample(self, *, at_once: bool = False) -> None:
        now, context = time.monotonic(), self._context
        if now < self._next_sample and not at_once:
            return
        ends = list(context.node.ends.values())
        # A C call that held the GIL may have kept this sample from coming on time.
        due = min(now, self._next_sample)
        self._next_sample = now + self._period
        counts = {key: count for end in ends for key, count in end.counts(False).items()}
        if has_moved := counts != self._counts:
            self._counts, self._moved_at = counts, now
            self._polls.clear()
        elif ends and not context.transport.is_simulated:
            self.time_polls()
        state, is_idle = self._judge()
        if has_moved or state != self._state:
            self._state, self._state_began = state, due if state == COMPUTING else now
        if has_moved or not is_idle:
            self._active_at = now

    def look_for_polls(self, seconds: float) -> None:
        """Give a loop that has only just begun the time to show itself."""
        self.sample(at_once=True)
        if self._state == COMPUTING and self._context.node.ends:
            self.time_polls()
            time.sleep(seconds)

    def note_interrupt(self, error: BaseException) -> None:
        """Keep the place at which Ctrl-C came, since the program has left it."""
        self._stack_at_interrupt = _stack_of(error)

    def _stack(self) -> list[Frame]:
        # Another thread may answer for this one before it has come to `note_interrupt`.
        frames, handled = _frames(self._frame()), sys._current_exceptions().get(self._thread)
        error = handled[1] if isinstance(handled, tuple) else handled  # A tuple in Python 3.11.
        stack = _users_stack(frames)
        if isinstance(error, KeyboardInterrupt):
            # If the program has caught it and moved on, its stack no longer leads there.
            earlier = _stack_of(error)
            stack = earlier if earlier[: len(stack)] == stack else stack
        return self._stack_at_interrupt or stack

    def report(self, was_interrupted: bool = False) -> Report:
        context, node = self._context, self._context.node
        self.sample(at_once=True)
        state, wait = self._judge()[0], node.current_wait
        stack = self._stack()
        began = self._state_began if state == self._state else time.monotonic()
        report = Report(
            context.rank,
            context.graph.name_of(context.rank),
            state,
            place="" if state == FINISHED else place_in(stack),
            stack=() if state == FINISHED else stack,
            begun=[(team, n) for (team, what), n in self._counts.items() if what == BEGUN],
        )
        if state == POLLING and (polls := self._recent_polls()):
            report = self._polling(report, polls)
        elif state == WAITING and wait:
            call = Call(wait.site[0], wait.site[1].as_subject(), wait.site[2], report.place)
            report = _waiting(report, call, wait.needs(), wait.any_suffices)
            report, began = self._in_team(report, wait.attendance), wait.began or time.monotonic()
        elif was_interrupted and (last := node.interrupted_wait):
            report = _waiting(report, last.call, last.needs, last.any_suffices)
            report, began = self._in_team(report, last.attendance), self._moved_at
        elif state == WAITING and self.is_meeting:
            report = report._replace(note="until all the others have come to the start")
        if context.transport.is_simulated:
            return report
        return report._replace(seconds=round(time.monotonic() - began, 3))

    def time_polls(self) -> None:
        if not self._context.polls_to_time:
            self._left = self._gap = None
        self._context.polls_to_time = _TIMED_POLLS

    def _on_poll(
        self, call: str, subject: ChannelSpec | BundleSpec | None, peer: int | None = None
    ) -> None:
        """A poll begins, or, if there is a subject, has found nothing. It then holds the lock."""
        if subject is None:
            used, left, self._left = time.process_time(), self._left, None
            now = time.monotonic()
            # On a crowded host work is held up too, and that must not pass for sleep.
            has_slept = _sleeps() != self._sleeps
            self._gap = left and (left[0], (now - left[0]) * has_slept, used - left[1])
            self._context.polls_to_time = max(0, self._context.polls_to_time - 1)
            return
        now, gap, self._gap = time.monotonic(), self._gap, None
        if gap:
            thread = threading.get_ident()
            poll = Poll(
                now, now - gap[0], gap[1], gap[2], call, subject, user_place(), thread, peer
            )
            self._polls.append(poll)
        self.after_poll()
        self._sleeps = _sleeps()
        self._left = time.monotonic(), time.process_time()

    def _recent_polls(self) -> list[Poll]:
        polls = list(self._polls)
        longest = max((poll.cycle for poll in polls), default=0)
        overdue = 2 * longest + 3 * self._period
        if not polls or time.monotonic() > polls[-1].ended + overdue:
            return []
        return [poll for poll in polls if poll.ended > polls[-1].ended - _RECENT_SECONDS]

    def _judge(self) -> tuple[str, bool]:
        """Return the state, and whether nothing but a message could change it."""
        phase, wait = self._context.phase, self._context.node.current_wait
        polls = self._recent_polls()
        if not wait and (phase is Phase.FINISHING or (phase is Phase.OVER and self.is_leaving)):
            return FINISHED, True
        if self.is_meeting:
            return WAITING, False
        thread = wait.thread if wait else polls[-1].thread if polls else 0
        if thread not in (0, self._thread):
            # As in a farm, another thread uses the channels, and the program may be at work.
            frame = self._frame()
            is_blocked = frame and frame.f_code.co_filename == threading.__file__
            return WAITING if is_blocked else COMPUTING, False
        if wait and wait.deadline is None:
            return WAITING, True
        # A loop may be looking after a command that does the work.
        is_busy = bool(polls) and (has_worked(polls) or _has_children())
        if polls and not is_busy and self._context.is_running:
            return POLLING, True
        return (WAITING, not is_busy) if wait else (COMPUTING, False)

    def _frame(self) -> FrameType | None:
        return sys._current_frames().get(self._thread)

    def _polling(self, report: Report, polls: list[Poll]) -> Report:
        # The first line of a loop that has several, so that the answer is steady.
        first = min(polls, key=lambda poll: (poll.place, poll.call))
        subjects = sorted({poll.subject for poll in polls if poll.subject}, key=str)
        writers, closed = set(), []
        for subject in subjects:
            for channel in [subject] if isinstance(subject, ChannelSpec) else subject.channels:
                if getattr(self._context.node.ends.get(channel.number), "closed", False):
                    closed.append(channel)
                else:
                    writers.add(channel.writer.rank)
            if isinstance(subject, BundleSpec) and subject.kind == QUEUE and subject.hub:
                writers.add(subject.hub.rank)
            if isinstance(subject, BundleSpec) and subject.kind == TEAM:
                ranks = getattr(subject, "ranks", None) or [it.rank for it in subject.members]
                asked = {poll.peer for poll in polls if poll.subject is subject}
                writers.update(
                    rank
                    for rank in ranks
                    if rank in asked or (None in asked and rank != self._context.rank)
                )
        assert first.subject
        call = Call(first.call, first.subject.as_subject(), None, first.place)
        is_done = first.call == "done"
        return report._replace(
            place=first.place,
            call=f"{first.call}()",
            subjects=list(map(str, subjects)),
            waits_for=sorted(writers),
            action="to take part" if is_done else action_in(call, SENT),
            any_suffices=len(writers) > 1 and not is_done,
            note="what it polls is closed, as is_closed() tells" * bool(closed and not writers),
        )

    def _in_team(self, report: Report, call: Attendance | None) -> Report:
        if call is None:
            return report
        is_everyone = call.needs_all and len(call.members) == self._context.transport.size
        members = list(call.members) if call.needs_all else report.waits_for
        return report._replace(
            action=ACTIONS[BEGUN],
            begun=[*report.begun, (call.counter[0], call.number)],
            team_call=(call.counter[0], call.number, None if is_everyone else members),
        )


def _waiting(report: Report, call: Call, needs: Iterable[Need], any_suffices: bool) -> Report:
    needs = list(needs)
    return report._replace(
        state=WAITING,
        place=call.place,
        call=call_text(call),
        subjects=[str(call.subject)],
        waits_for=sorted({need.peer for need in needs}),
        action=action_in(call, needs[0].counter[1]) if needs else "",
        any_suffices=any_suffices,
    )


def _frames(frame: FrameType | None) -> list[tuple[FrameType, int]]:
    frames = []
    while frame:
        frames.append((frame, frame.f_lineno))
        frame = frame.f_back
    return frames[::-1]


def _stack_of(error: BaseException) -> list[Frame]:
    # Importing `traceback` now would be slow, and would let other threads run.
    entry = error.__traceback__
    frames = _frames(entry.tb_frame.f_back) if entry else []
    while entry:
        frames.append((entry.tb_frame, entry.tb_lineno))
        entry = entry.tb_next
    return _users_stack(frames)


def _users_stack(frames: list[tuple[FrameType, int]]) -> list[Frame]:
    stack = [(frame.f_code.co_filename, line or 0, frame.f_code.co_name) for frame, line in frames]
    return [frame for frame in stack if not is_internal(frame[0])]


def _sleeps() -> int:
    """Return how often this thread has given up its core of its own accord."""
    try:
        import resource
    except ImportError:  # Only Unix has it.
        return 0
    return resource.getrusage(getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF)).ru_nvcsw


def _has_children() -> bool:
    with contextlib.suppress(ChildProcessError, AttributeError):
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return True
    return False
