"""The mailbox of a rank that shares memory with the others on its host.

`ring.h` has the ring, and `backlog.h` what happens when one is full.

Bulk data of middling size follows its envelope through the ring. Of larger data only the address
does: the receiver copies it from the sender's memory, and a sender that is waiting does half.

Ranks on other hosts, and notices, which any thread may send, are left to the mailbox over MPI.
"""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.errno cimport ESRCH, errno
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memcpy
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from pypilot._transport.mailbox cimport Mailbox

import os
import time
from collections import deque

from pypilot._base.errors import PilotError
from pypilot._transport.mailbox import pieces_of


cdef extern from "ring.h" nogil:
    ctypedef struct Ring:
        pass

    ctypedef struct Frame:
        int64_t label
        uint32_t length
        uint16_t source
        uint8_t kind, core

    ctypedef struct Copy:
        uint64_t ticket, there
        char *here
        size_t length, claimed
        int pid
        bint is_writing, starts_in_front

    bint ring_peek(Ring *ring, Frame *frame)
    void ring_take(Ring *ring, uint32_t length, char *content)
    bint ring_nap(Ring *ring, double seconds)
    uint64_t ring_head(Ring *ring)
    uint8_t current_core()
    void relax()
    int sched_yield()
    int open_nameless(const char *name)
    int copy_across(int pid, bint is_writing, char *here, uint64_t there, size_t length)
    void copy_open(Ring *ring, const Copy *copy)
    bint copy_is_open(Ring *ring, const Copy *copy)
    void copy_work(Ring *ring, Copy *copy, size_t most)
    bint copy_is_over(Ring *ring)
    int copy_close(Ring *ring, const Copy *copy)


cdef extern from "backlog.h" nogil:
    ctypedef struct Neighbour:
        Ring *ring
        int pid

    ctypedef struct Sender:
        Neighbour *neighbours

    bint sender_open(Sender *sender, int count)
    bint sender_put(Sender *sender, int place, Frame frame, const char *content)
    bint sender_is_behind(Sender *sender)
    void sender_close(Sender *sender)


# The kinds of frame. The label of DATA or an OFFER is its channel, and that of COPIED its ticket.
cdef enum:
    ENVELOPE, DATA, OFFER, COPIED

cdef enum:
    LONGEST_DATA = 40 * 1024
    # So many polls may pass without a look at MPI, where a notice may be waiting.
    POLLS_WITHOUT_MPI = 256


cdef struct Offer:
    uint64_t ticket, address, length


RING_SIZE = sizeof(Ring)
# The seconds for which a patient poll looks, and after which it yields between looks.
cdef double PATIENCE = 30e-6, SPIN = 10e-6
# A yield that lasts this long has lost the core to other work, for a whole slice of time. A rank
# that sleeps gets it back as soon as a frame comes, so short naps replace the next few yields.
cdef double LONG_YIELD = 300e-6, SHORT_NAP = 100e-6
cdef int NAPS_AFTER_LONG_YIELD = 200


def can_copy(int pid, uint64_t address, bytes expected):
    """Return whether a process has these bytes there, and the system lets this one at them."""
    cdef bytearray found = bytearray(len(expected))
    if copy_across(pid, False, found, address, len(found)) or found != expected:
        return False
    return not copy_across(pid, True, found, address, len(found))


def nameless_file(bytes name):
    cdef int descriptor = open_nameless(name), error = errno
    if descriptor < 0:
        raise OSError(error, os.strerror(error))
    return descriptor


def address_of(unsigned char[::1] memory):
    return <uintptr_t>&memory[0]


cdef inline double now() noexcept nogil:
    cdef timespec clock
    clock_gettime(CLOCK_MONOTONIC, &clock)
    return clock.tv_sec + 1e-9 * clock.tv_nsec


@cython.final
cdef class _Transfer:
    """Holds a buffer while it moves. The mailbox keeps it until then, whoever else lets go."""

    cdef RingMailbox mailbox
    cdef Py_buffer view
    cdef Copy copy
    cdef int peer
    cdef bint is_done

    def __dealloc__(self):
        PyBuffer_Release(&self.view)

    def __call__(self):
        if not self.is_done:
            self.mailbox._move_on(self)
        return self.is_done


# The rings must stay mapped until `__dealloc__` has ended the thread that moves the backlogs.
@cython.no_gc_clear
@cython.final
cdef class RingMailbox(Mailbox):
    cdef Mailbox _over_mpi
    cdef object _send_by_mpi, _receive_by_mpi, _host
    # A rank's place is its number among those of the host.
    cdef dict _places
    cdef Sender _sender
    cdef Ring *_ring
    cdef int _place, _count, _polls, _naps_due
    cdef bint _has_other_hosts, _can_copy, _is_crowded
    # The core from which the last frame came.
    cdef int _their_core
    cdef uint64_t _tickets, _head_at_nap
    # Envelopes that had to leave the ring before they were asked for.
    cdef object _arrived
    # By stream, the data and offers that have no receive yet, and the receives that have neither.
    cdef dict _early, _posted
    # The sends that are offered, by ticket, and the receives that have an offer, in order.
    cdef dict _offered
    cdef list _copies
    cdef bint _is_copying

    def __init__(self, Mailbox over_mpi, send_by_mpi, receive_by_mpi, host):
        Mailbox.__init__(self)
        self._over_mpi, self._host = over_mpi, host
        self._send_by_mpi, self._receive_by_mpi = send_by_mpi, receive_by_mpi
        self._places = {rank: place for place, rank in enumerate(host.ranks)}
        self._place, self._count = host.place, len(host.ranks)
        if not sender_open(&self._sender, self._count):
            raise MemoryError
        cdef Ring *rings = <Ring *><uintptr_t>address_of(host.memory)
        cdef int place
        for place in range(self._count):
            self._sender.neighbours[place].ring = rings + place
            self._sender.neighbours[place].pid = host.pids[place]
        self._ring = rings + self._place
        self._has_other_hosts, self._can_copy = not host.has_all_ranks, host.can_copy
        self._is_crowded, self._their_core = host.is_crowded, -1
        self._head_at_nap = 1
        self._arrived, self._copies = deque(), []
        self._early, self._posted, self._offered = {}, {}, {}

    def __dealloc__(self):
        sender_close(&self._sender)

    cpdef send(self, int rank, long long label, bytes content):
        place = self._places.get(rank)
        if place is None:
            self._over_mpi.send(rank, label, content)
        else:
            self._put(place, ENVELOPE, label, content, len(content))

    cpdef bint poll(self, bint patient) except -1:
        cdef double until = 0
        if self.content is not None:
            return True
        if not self.is_open:
            return False
        self._polls += 1
        if self._polls >= POLLS_WITHOUT_MPI and self._poll_mpi():
            return True
        while True:
            if self._poll_ring():
                return True
            if (self._has_other_hosts or not patient) and self._poll_mpi():
                return True
            if not (patient and self._linger(&until)):
                return False

    def release(self):
        """Unmap the rings now, since a program may run many jobs before the collector does."""
        self.is_open, self._ring, self._places = False, NULL, {}
        sender_close(&self._sender)
        self._host.memory.close()

    def is_sending(self):
        return sender_is_behind(&self._sender)

    def nap(self, double seconds):
        """Sleep, but wake for a frame."""
        cdef bint has_slept
        if self._ring == NULL:
            return time.sleep(seconds)
        with nogil:
            has_slept = ring_nap(self._ring, seconds)
        if not has_slept:
            # A frame that stays there, half written or unwanted, must not keep the rank awake.
            if self._head_at_nap == ring_head(self._ring):
                time.sleep(seconds)
            self._head_at_nap = ring_head(self._ring)

    cpdef give_way(self):
        """Let another process have the core."""
        cdef double began
        # No frame tells a receiver that the sender has done its share of a copy.
        if self._naps_due and self._shares_core() and not self._is_copying and self._ring != NULL:
            self._naps_due -= 1
            with nogil:
                ring_nap(self._ring, SHORT_NAP)
            return
        began = now()
        sched_yield()
        # Only what comes through the ring can end a nap.
        if now() - began > LONG_YIELD and self._can_copy and not self._has_other_hosts:
            self._naps_due = NAPS_AFTER_LONG_YIELD

    def send_bulk(self, buffers, rank, channel):
        cdef list transfers = []
        for piece in pieces_of(buffers):
            transfer = self._transfer(piece, rank, PyBUF_SIMPLE)
            if transfer is None:
                transfers += self._send_by_mpi([piece], rank, channel)
            elif not self._send(transfer, channel):
                transfers.append(transfer)
        return transfers

    def receive_bulk(self, buffers, rank, channel):
        cdef list transfers = []
        for piece in pieces_of(buffers):
            transfer = self._transfer(piece, rank, PyBUF_WRITABLE)
            if transfer is None:
                transfers += self._receive_by_mpi([piece], rank, channel)
            else:
                self._receive(transfer, channel)
                transfers.append(transfer)
        return transfers

    cdef bint _send(self, _Transfer transfer, long long channel) except -1:
        """Return whether the buffer is done with."""
        cdef Copy *copy = &transfer.copy
        if copy.length <= LONGEST_DATA:
            self._put(transfer.peer, DATA, channel, copy.here, copy.length)
            return True
        self._tickets += 1
        copy.ticket, copy.is_writing = self._tickets * self._count + self._place, True
        self._offered[copy.ticket] = transfer
        cdef Offer offer = Offer(copy.ticket, <uintptr_t>copy.here, copy.length)
        self._put(transfer.peer, OFFER, channel, <char *>&offer, sizeof(offer))
        return False

    cdef _receive(self, _Transfer transfer, long long channel):
        cdef object stream = channel * self._count + transfer.peer
        early = take_first(self._early, stream)
        if early is None:
            add_last(self._posted, stream, transfer)
        else:
            self._match(transfer, early[0], early[1])

    cdef _Transfer _transfer(self, buffer, rank, int flags):
        """Return None for a buffer that must go through MPI."""
        place = self._places.get(rank)
        if place is None:
            return None
        cdef _Transfer transfer = _Transfer.__new__(_Transfer)
        PyObject_GetBuffer(buffer, &transfer.view, flags)
        if transfer.view.len > LONGEST_DATA and not self._can_copy:
            return None
        transfer.mailbox, transfer.peer = self, place
        transfer.copy.here, transfer.copy.length = <char *>transfer.view.buf, transfer.view.len
        transfer.copy.pid = self._sender.neighbours[transfer.peer].pid
        # A rank that takes the same half in both directions finds it in its cache.
        transfer.copy.starts_in_front = self._place < transfer.peer
        return transfer

    cdef int _put(self, int place, int kind, int64_t label, char *content, size_t size) except -1:
        cdef Frame frame = Frame(label, size, self._place, kind, current_core())
        if not sender_put(&self._sender, place, frame, content):
            raise MemoryError
        return 0

    cdef bint _poll_ring(self) except -1:
        sender_is_behind(&self._sender)
        if len(self._arrived):
            self.label, self.content = self._arrived[0]
            del self._arrived[0]
        while self.content is None:
            if not self._take_frame():
                if self._copies:
                    self._copy()
                return False
        return True

    cdef bint _poll_mpi(self) except -1:
        cdef Mailbox other = self._over_mpi
        self._polls = 0
        if not other.poll(False):
            return False
        self.label, self.content, other.content = other.label, other.content, None
        return True

    cdef inline bint _shares_core(self) noexcept:
        return self._is_crowded or self._their_core == current_core()

    cdef bint _linger(self, double *until) except -1:
        """Watch the ring for a moment. Return False once a patient poll has had its time."""
        cdef Frame frame
        # A peer that shares this core cannot answer until this rank yields.
        cdef bint is_shared = self._shares_core()
        for _ in range(1 if is_shared or self._has_other_hosts else 8):
            if ring_peek(self._ring, &frame):
                return True
            relax()
        cdef double moment = now()
        until[0] = until[0] or moment + PATIENCE
        cdef double left = until[0] - moment
        if left > 0 and (is_shared or left < PATIENCE - SPIN):
            self.give_way()
        return left > 0

    cdef bint _take_frame(self) except -1:
        """Store or use the first frame in the ring. Return False if there is none."""
        cdef Frame frame
        cdef _Transfer transfer = None
        cdef object stream = None
        if not ring_peek(self._ring, &frame):
            return False
        self._their_core = frame.core
        if frame.kind == DATA or frame.kind == OFFER:
            stream = frame.label * self._count + frame.source
            transfer = take_first(self._posted, stream)
            if transfer is not None and frame.kind == DATA and frame.length == transfer.copy.length:
                ring_take(self._ring, frame.length, transfer.copy.here)
                transfer.is_done = True
                return True
        cdef bytes content = PyBytes_FromStringAndSize(NULL, frame.length)
        ring_take(self._ring, frame.length, PyBytes_AS_STRING(content))
        if frame.kind == ENVELOPE and self.content is None and not len(self._arrived):
            self.label, self.content = frame.label, content
        elif frame.kind == ENVELOPE:
            self._arrived.append((frame.label, content))
        elif frame.kind == COPIED:
            (<_Transfer?>self._offered.pop(frame.label)).is_done = True
        elif transfer is None:
            add_last(self._early, stream, (frame.kind, content))
        else:
            self._match(transfer, frame.kind, content)
        return True

    cdef _match(self, _Transfer transfer, int kind, bytes content):
        cdef Offer offer = Offer(0, 0, len(content))
        if kind == OFFER:
            memcpy(&offer, <char *>content, sizeof(offer))
        if offer.length != transfer.copy.length:
            raise ValueError(f"{offer.length} bytes came for a buffer of {transfer.copy.length}")
        if kind == OFFER:
            transfer.copy.ticket, transfer.copy.there = offer.ticket, offer.address
            self._copies.append(transfer)
        else:
            memcpy(transfer.copy.here, <char *>content, offer.length)
            transfer.is_done = True

    cdef _copy(self):
        """Do this end's share of the first large receive, and end it if the sender has done its."""
        cdef _Transfer transfer = self._copies[0]
        cdef int error
        # In a swap the sender is busy with a receive of its own, and each system call costs.
        cdef size_t most = 2 if self._offered else 1
        if not self._is_copying:
            self._is_copying = True
            with nogil:
                copy_open(self._ring, &transfer.copy)
                copy_work(self._ring, &transfer.copy, most)
        if not copy_is_over(self._ring):
            return
        error = copy_close(self._ring, &transfer.copy)
        if error == ESRCH:
            # The sender has died. The launcher says why, and ends the job.
            return
        if error:
            raise PilotError(
                f"the system refused to copy a message from rank {self._host.ranks[transfer.peer]}"
                f": {os.strerror(error)}. Set PYPILOT_SHARED_MEMORY=0 to send it through MPI."
            )
        del self._copies[0]
        self._is_copying, transfer.is_done = False, True
        self._put(transfer.peer, COPIED, transfer.copy.ticket, b"", 0)

    cdef _move_on(self, _Transfer transfer):
        """Move all transfers on, since a peer may need a later one, for as long as a patient poll."""
        if self._ring == NULL:
            return
        cdef Ring *theirs = self._sender.neighbours[transfer.peer].ring
        cdef double until = 0
        while True:
            sender_is_behind(&self._sender)
            while not transfer.is_done and self._take_frame():
                pass
            if self._copies:
                self._copy()
            elif transfer.copy.is_writing and copy_is_open(theirs, &transfer.copy):
                with nogil:
                    copy_work(theirs, &transfer.copy, 1)
            if transfer.is_done:
                return
            if not self._linger(&until):
                break
        # MPI moves its own transfers only inside its calls. What this finds stays there for a poll.
        if self._has_other_hosts or not self._can_copy:
            self._over_mpi.poll(False)


cdef object take_first(dict queues, stream):
    cdef list queue = queues.get(stream)
    if queue is None:
        return None
    if len(queue) == 1:
        del queues[stream]
    return queue.pop(0)


cdef add_last(dict queues, stream, item):
    (<list>queues.setdefault(stream, [])).append(item)
