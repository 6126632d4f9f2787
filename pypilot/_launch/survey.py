"""Asks all ranks what they are doing, and makes a report for each that does not answer."""

import contextlib
import json
import re
import selectors
import socket
import time
from collections.abc import Mapping
from typing import Any

from pypilot._base.place import is_internal
from pypilot._launch import task_status
from pypilot._launch.rank_states import RankStates
from pypilot._runtime.picture import COMPUTING, FINISHED, SILENT, WAITING, Frame, Report, place_in

# After the first, a rank is asked for a dump of its stacks. After the second, it is silent.
_ANSWER_SECONDS, _DUMP_SECONDS = 0.3, 0.25
_STOP_SECONDS = 5.0
_FRAME = re.compile(r'  File "(.*)", line (\d+) in (.*)')
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8})")
IN_C_CALL = "in a C call that holds the GIL"


class Survey:
    def __init__(self, size: int, states: RankStates, links: Mapping[int, socket.socket]) -> None:
        """Another thread adds to `links` as ranks connect."""
        self._size, self._states, self._links = size, states, links
        self._names: dict[int, str] = {0: "MAIN"}
        self._question = 0

    def take(self) -> list[Report]:
        with selectors.DefaultSelector() as unanswered:
            self._ask(dict(self._links), unanswered)
            self._listen(unanswered, _ANSWER_SECONDS)
            self._dumps.clear()
            for key in unanswered.get_map().values():
                # A stopped rank would make the dump as it goes on, while its stack changes.
                if not self._states.of(key.data).is_stopped:
                    with contextlib.suppress(OSError):
                        self._links[key.data].send(b"!", socket.MSG_OOB)
            self._listen(unanswered, _DUMP_SECONDS)
        return [self._answers.get(rank) or self._inferred(rank) for rank in range(self._size)]

    def stop(self, task: str) -> bool | None:
        """Have a task stopped. Return whether it was running, or None if there is no answer."""
        rank, name = task_status.locate(task)
        links = {rank: self._links[rank]} if rank in self._links else {}
        with selectors.DefaultSelector() as unanswered:
            self._ask(links, unanswered, f" {json.dumps(name)}")
            self._listen(unanswered, _STOP_SECONDS)
        return None if links and rank not in self._answers else self._has_stopped

    def tasks(self) -> dict[str, Any] | None:
        """Return the tasks that the answers to the last question told of."""
        return task_status.merged(self._snapshots)

    def _ask(
        self, links: Mapping[int, socket.socket], unanswered: selectors.BaseSelector, rest: str = ""
    ) -> None:
        self._question += 1
        self._answers: dict[int, Report] = {}
        self._snapshots: dict[int, dict[str, Any]] = {}
        self._has_stopped = False
        self._heard: dict[int, bytes] = {}
        self._dumps: dict[int, list[str]] = {}
        for rank, link in links.items():
            with contextlib.suppress(OSError, ValueError):
                unanswered.register(link, selectors.EVENT_READ, rank)
                link.sendall(f"{self._question}{rest}\n".encode())

    def _listen(self, unanswered: selectors.BaseSelector, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while unanswered.get_map() and (left := deadline - time.monotonic()) > 0:
            for key, _ in unanswered.select(left):
                try:
                    chunk = self._links[key.data].recv(1 << 16)
                except OSError:
                    chunk = b""
                self._hear(key.data, chunk)
                if not chunk or key.data in self._answers:
                    unanswered.unregister(key.fileobj)

    def _hear(self, rank: int, chunk: bytes) -> None:
        *lines, self._heard[rank] = (self._heard.get(rank, b"") + chunk).split(b"\n")
        for line in lines:
            try:
                message = json.loads(line if line.startswith(b"{") else b"")
            except ValueError:
                self._dumps.setdefault(rank, []).append(line.decode(errors="replace"))
                continue
            if "name" in message:
                self._names[rank] = message["name"]
            elif message["question"] == self._question:
                fields = message["report"]
                own = Report(*fields) if fields else Report(rank, self._name(rank), COMPUTING)
                self._answers[rank] = own
                self._has_stopped |= message["stopped"]
                if message["tasks"]:
                    self._snapshots[rank] = message["tasks"]

    def _name(self, rank: int) -> str:
        return self._names.get(rank, f"rank {rank}")

    def _inferred(self, rank: int) -> Report:
        known, name = self._states.of(rank), self._name(rank)
        if known.code is not None or self._states.has_finished(rank):
            return Report(rank, name, FINISHED)
        if stack := main_stack(self._dumps.get(rank, [])):
            if known.phase == "starting":
                note = "starting MPI, which waits for all the others"
                return Report(rank, name, WAITING, None, place_in(stack), stack, note=note)
            return Report(rank, name, COMPUTING, None, place_in(stack), stack, note=IN_C_CALL)
        if known.is_stopped:
            return Report(rank, name, SILENT, self._states.now - known.well_at, note="stopped")
        note = (
            "no answer"
            if rank in self._links
            else "it has not called pi.configure() or started MPI"
        )
        return Report(rank, name, SILENT, note=note)


def main_stack(dump: list[str]) -> list[Frame]:
    """Return the user's frames from faulthandler's text, in which the main thread comes last."""
    stack: list[Frame] = []
    for line in dump:
        if line.startswith(("Thread", "Current thread")):
            stack.clear()
        elif match := _FRAME.fullmatch(_ESCAPE.sub(lambda m: chr(int(m[1][1:], 16)), line)):
            stack.insert(0, (match[1], int(match[2]), match[3]))
    return [frame for frame in stack if not is_internal(frame[0])]
