"""The mailbox over mpi4py's methods. `direct_mailbox.pyx` is its compiled twin.

An envelope travels as a frame: its length, its label and its content. A rank receives the frames of
all others into one buffer, which holds the longest, since Open MPI overruns one that is too small.

On one host a standing receive waits for the next frame, which halves the cost of a small message.
On MPICH 5.0 with UCX such a receive stops delivering once frames have come both through shared
memory and over the network. So across hosts the mailbox probes, and then receives from the rank
that it saw. Nothing else receives under its tag, so it needs no matched probe, which some MPIs
lack.
"""

import struct
import threading
import time
from collections.abc import Sequence
from typing import Any

from mpi4py import MPI

from pypilot._transport.interface import Transfer
from pypilot._transport.mailbox import LONGEST_CONTENT, Mailbox, pieces_of
from pypilot._transport.waiting import wait_until

TAG = 0
HEAD = struct.Struct("=Iq")
_HEAD_SIZE, _pack_head, _unpack_head = HEAD.size, HEAD.pack, HEAD.unpack_from
# Where ranks share cores, one that polls keeps its peer from running.
_PATIENT_POLLS, _CROWDED_POLLS = 400, 10
# On MPICH an unfinished send has not left this process, and the helper thread cannot move it while
# a C call holds the interpreter. The receiver's helper usually makes room within this time.
PATIENCE = 0.0 if MPI.get_vendor()[0] == "Open MPI" else 0.03


def frame(label: int, content: bytes) -> bytes:
    return _pack_head(_HEAD_SIZE + len(content), label) + content


class Inbox:
    """What a mailbox receives with."""

    def __init__(self, comm: MPI.Intracomm, is_on_one_host: bool, is_crowded: bool) -> None:
        self.patient_polls = _CROWDED_POLLS if is_crowded else _PATIENT_POLLS
        self.buffer = bytearray(HEAD.size + LONGEST_CONTENT)
        self.status = MPI.Status()
        self.standing = comm.Recv_init(self.buffer, MPI.ANY_SOURCE, TAG) if is_on_one_host else None

    def close(self) -> None:
        if self.standing is not None:
            if not self.standing.Test():
                self.standing.Cancel()
                self.standing.Wait()
            self.standing.Free()


class Outbox:
    """Holds each unfinished send, and so its memory, until it is done.

    A signal's handler may raise at any point, so a send never leaves before it has finished.
    """

    def __init__(self) -> None:
        self._unfinished: dict[int, tuple[MPI.Request, bytes]] = {}
        self._sweep_at = 16
        # A failing thread may send at any time, and two threads must not test one request.
        self._sweeping = threading.RLock()

    def finish_soon(self, request: MPI.Request, sent: bytes) -> None:
        self.hold(request, sent)
        if PATIENCE and self.is_sending() and request and len(self._unfinished) == 1:
            wait_until(lambda: not self.is_sending(), time.monotonic() + PATIENCE)

    def hold(self, request: MPI.Request, sent: bytes) -> None:
        self._unfinished[id(request)] = request, sent
        if len(self._unfinished) >= self._sweep_at:
            self.is_sending()

    def is_sending(self) -> bool:
        if not self._unfinished:
            return False
        with self._sweeping:
            requests = [request for request, _ in self._unfinished.copy().values()]
            MPI.Request.Testsome(requests)
            # One that has finished is now the null request, which is false.
            for request in requests:
                if not request:
                    self._unfinished.pop(id(request), None)
        self._sweep_at = 2 * len(self._unfinished) + 16
        return bool(self._unfinished)


class MpiMailbox(Mailbox):
    def __init__(self, comm: MPI.Intracomm, inbox: Inbox, outbox: Outbox) -> None:
        super().__init__()
        self._comm = comm
        self._inbox = inbox
        self._outbox = outbox
        self._view = memoryview(inbox.buffer)
        self._receive = MPI.Request() if inbox.standing is None else inbox.standing
        self._is_receiving = False
        self._tries = range(1), range(inbox.patient_polls)

    def send(self, rank: int, label: int, content: bytes) -> None:
        sent = _pack_head(_HEAD_SIZE + len(content), label) + content
        request = self._comm.Isend(sent, rank, TAG)
        if not request.Test():
            self._outbox.finish_soon(request, sent)

    def poll(self, patient: bool) -> bool:
        if self.content is not None:
            return True
        if not self.is_open or not (self._is_receiving or self._start_receiving(patient)):
            return False
        test = self._receive.Test
        for _ in self._tries[patient]:
            if test():
                length, self.label = _unpack_head(self._view)
                self.content = self._view[_HEAD_SIZE:length].tobytes()
                self._is_receiving = False
                return True
        return False

    def is_sending(self) -> bool:
        return self._outbox.is_sending()

    def start_bulk(
        self, buffers: Sequence[Any], rank: int, tag: int, is_send: bool
    ) -> list[Transfer]:
        start = self._comm.Isend if is_send else self._comm.Irecv
        return [start([piece, MPI.BYTE], rank, tag).Test for piece in pieces_of(buffers)]

    def _start_receiving(self, patient: bool) -> bool:
        # A signal's handler runs only after a call, so each flag is set before its call.
        inbox, probe = self._inbox, self._comm.Iprobe
        if inbox.standing is not None:
            self._is_receiving = True
            inbox.standing.Start()
        elif any(probe(MPI.ANY_SOURCE, TAG, inbox.status) for _ in self._tries[patient]):
            self._is_receiving = True
            self._receive = self._comm.Irecv(inbox.buffer, inbox.status.source, TAG)
        return self._is_receiving
