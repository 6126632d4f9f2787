"""Sends envelopes without waiting, and holds each send, and so its memory, until it is done."""

import contextlib
import time
from collections import deque
from collections.abc import Callable

from mpi4py import MPI

from pypilot._transport.waiting import wait_until

# On MPICH an unfinished send has not left this process, and the courier cannot move it while a C
# call holds the interpreter. The receiver's courier usually makes room within this time.
_PATIENCE = 0.0 if MPI.get_vendor()[0] == "Open MPI" else 0.03
_LARGEST_STANDING_SEND = 256
_MOST_STANDING_SENDS = 4096


class Outbox:
    def __init__(self, comm: MPI.Intracomm, tag: int) -> None:
        self._comm = comm
        self._tag = tag
        self._unfinished: deque[MPI.Request] = deque()
        self._sweep_at = 16
        self._senders: dict[tuple[int, int], Callable[[bytes], None]] = {}
        self._standing: list[MPI.Prequest] = []

    def post(self, envelope: bytes, rank: int) -> None:
        request = self._comm.Isend(envelope, rank, self._tag)
        if not request.Test():
            self._finish_soon(request)

    def post_confirmed(self, envelope: bytes, rank: int) -> None:
        """Like `post`, but `is_sending` stays true until the envelope has reached its inbox."""
        self._hold(self._comm.Issend(envelope, rank, self._tag))

    def sender(self, rank: int, length: int | None) -> Callable[[bytes], None]:
        """Return the quickest way for one thread to post envelopes of one length, or of any."""
        is_full = len(self._senders) >= _MOST_STANDING_SENDS
        if length is None or length > _LARGEST_STANDING_SEND or is_full:
            return lambda envelope: self.post(envelope, rank)
        if (rank, length) not in self._senders:
            self._senders[rank, length] = self._standing_sender(rank, length)
        return self._senders[rank, length]

    def _standing_sender(self, rank: int, length: int) -> Callable[[bytes], None]:
        buffer = memoryview(bytearray(length))
        request = self._comm.Send_init(buffer, rank, self._tag)
        self._standing.append(request)
        start, test = request.Start, request.Test
        is_free = True

        def send(envelope: bytes) -> None:
            nonlocal is_free
            if not is_free:
                self.post(envelope, rank)
                return
            is_free = False
            buffer[:] = envelope
            start()
            # If it has to be held, it is not used again.
            is_free = test() or self._finish_soon(request)

        return send

    def is_sending(self) -> bool:
        if not self._unfinished:
            return False
        # A failing thread may post meanwhile. Taking requests out keeps each with one thread.
        taken = []
        with contextlib.suppress(IndexError):
            while True:
                taken.append(self._unfinished.popleft())
        finished = set(MPI.Request.Testsome(taken) or ())
        self._unfinished.extend(r for index, r in enumerate(taken) if index not in finished)
        self._sweep_at = 2 * len(self._unfinished) + 16
        return bool(self._unfinished)

    def close(self) -> None:
        for request in self._standing:
            request.Free()

    def _finish_soon(self, request: MPI.Request) -> bool:
        is_worth_waiting = _PATIENCE and not self.is_sending()
        if is_worth_waiting and wait_until(request.Test, time.monotonic() + _PATIENCE):
            return True
        self._hold(request)
        return False

    def _hold(self, request: MPI.Request) -> None:
        self._unfinished.append(request)
        if len(self._unfinished) >= self._sweep_at:
            self.is_sending()
