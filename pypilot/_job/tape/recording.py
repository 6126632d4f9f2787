"""Puts a tape between a job and its transport."""

import functools
import json
import os
import secrets
import struct
import time
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import xxhash

from pypilot._api.graph import Graph
from pypilot._format.padding import clear_padding_from_now
from pypilot._job.modes import Mode
from pypilot._job.program import own_program
from pypilot._job.tape.format import (
    BULK,
    CLOCK,
    EXTENT,
    HEADER,
    LONGEST_PAYLOAD,
    SENDING,
    SENT_BULK,
    TIMEOUT,
    Header,
    tape_file,
)
from pypilot._job.tape.writer import Tape, TapedCalls, TapedMailbox
from pypilot._runtime.job import Job
from pypilot._transport.interface import Transfer, Transport

# The rank and the stream under which data is noted that goes to a whole meeting.
MEETING_STREAM = -1, -2
SECONDS = struct.Struct("<d")


def start_tape(job: Job, mode: Mode, folder: Path, run: str) -> None:
    context, transport = job.context, job.transport
    program = own_program()
    header = Header(
        run=run,
        life=_life(),
        began=time.time(),
        name=context.graph.name_of(context.rank),
        rank=context.rank,
        job=mode.jobs_started,
        size=transport.size,
        told_size=job.size,
        graph=digest_of_graph(context.graph),
        has_own_reduce=transport.has_own_reduce,
        bulk_lanes=transport.bulk_lanes,
        command=[] if program.kind == "command" else list(program.words[1:]),
        folder=mode.folder,
        hash_seed=os.environ.get("PYTHONHASHSEED"),
        host=transport.host,
    )
    tape = Tape(tape_file(folder, header.rank, header.job), header.rank)
    text = json.dumps(header._asdict()).encode()
    for start in range(0, len(text), LONGEST_PAYLOAD):
        tape.put(HEADER, 0, len(text), text[start : start + LONGEST_PAYLOAD])
    if tape.is_on:
        clear_padding_from_now()
        mailbox = TapedMailbox(transport.mailbox, tape)
        job.use(_TapedTransport(transport, mailbox, tape))
        context.observers.append(TapedCalls(mailbox, tape))
        job.recording = str(folder) if header.command else None


@functools.cache
def _life() -> str:
    return secrets.token_hex(8)


def digest_of_graph(graph: Graph) -> int:
    return zlib.crc32("\n".join(graph.outline()).encode(errors="replace"))


def views_of(buffers: Sequence[Any]) -> list[memoryview]:
    views = [memoryview(buffer) for buffer in buffers]
    return [view.cast("B") for view in views if view.nbytes]


def digest_of_views(views: Sequence[memoryview]) -> int:
    digest = xxhash.xxh3_64()
    for view in views:
        digest.update(view)
    return digest.intdigest()


class _TapedTransport(Transport):
    def __init__(self, inner: Transport, mailbox: TapedMailbox, tape: Tape) -> None:
        super().__init__(mailbox)
        self._inner = inner
        self._taped = mailbox
        self._tape = tape
        self._receives = 0
        self._is_waiting = False
        # Its facts, and whatever gives the program no answer, are the inner transport's.
        for name in vars(Transport):
            if not name.startswith("_") and name not in vars(_TapedTransport):
                setattr(self, name, getattr(inner, name))

    def elapsed_since(self, began: float) -> float:
        seconds = self._inner.elapsed_since(began)
        self._tape.put(CLOCK, 0, 0, SECONDS.pack(seconds))
        return seconds

    def wait(
        self,
        done: Callable[[], object],
        deadline: float | None = None,
        on_idle: Callable[[float], object] | None = None,
        is_moving: Callable[[float], bool] | None = None,
    ) -> bool:
        # A wait within a wait belongs to the search for deadlocks, which a replay leaves out.
        is_inner, self._is_waiting = self._is_waiting, True
        try:
            is_done = self._inner.wait(done, deadline, on_idle, is_moving)
        finally:
            self._is_waiting = is_inner
        # A replay does not look as often as the wait did.
        self._taped.misses = min(self._taped.misses, 1) if is_done else 0
        if not is_done and not is_inner:
            self._tape.put_in_order(TIMEOUT, 0, 0, b"")
        return is_done

    def send_bulk(self, buffers: Sequence[Any], rank: int, channel: int) -> list[Transfer]:
        transfers = self._inner.send_bulk(buffers, rank, channel)
        self._note_sent(buffers, rank, channel)
        return transfers

    def receive_bulk(self, buffers: Sequence[Any], rank: int, channel: int) -> list[Transfer]:
        return self._noting(self._inner.receive_bulk(buffers, rank, channel), buffers)

    def broadcast(self, buffers: Sequence[Any], members: tuple[int, ...]) -> list[Transfer]:
        if self.rank != members[0]:
            return self._noting(self._inner.broadcast(buffers, members), buffers)
        self._note_sent(buffers, *MEETING_STREAM)
        return self._inner.broadcast(buffers, members)

    def reduce(
        self, contribution: Any, result: Any, operator: str, members: tuple[int, ...]
    ) -> list[Transfer]:
        self._note_sent([contribution], *MEETING_STREAM)
        transfers = self._inner.reduce(contribution, result, operator, members)
        return transfers if result is None else self._noting(transfers, [result])

    def _note_sent(self, buffers: Sequence[Any], rank: int, channel: int) -> None:
        if self._tape.is_on:
            digest = digest_of_views(views_of(buffers))
            self._tape.put(SENT_BULK, 0, channel, SENDING.pack(rank, digest))

    def _noting(self, transfers: list[Transfer], buffers: Sequence[Any]) -> list[Transfer]:
        """Return the transfers and one more, which puts what they have brought on the tape."""
        number, self._receives = self._receives, self._receives + 1
        unfinished, unnoted = list(transfers), [buffers]

        def note() -> bool:
            while unfinished and unfinished[0]():
                del unfinished[0]
            if not unfinished and unnoted and self._tape.is_on:
                views = views_of(unnoted.pop())
                start = self._tape.put_bulk(views)
                extent = EXTENT.pack(start, sum(map(len, views)), digest_of_views(views))
                self._tape.put(BULK, 0, number, extent)
            return not unfinished

        return [*transfers, note]
