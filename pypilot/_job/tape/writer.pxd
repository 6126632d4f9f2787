cimport cython

from pypilot._api.observer cimport Call, Observer
from pypilot._transport.mailbox cimport Mailbox

cdef int ARRIVAL, BEGIN, END, POLLS, SENT, KIND_BITS, MEETING, RANK_BITS, MOST_MISSES
cdef Py_ssize_t WINDOW_SIZE, _HEAD_SIZE
cdef unsigned long long _ALL_BITS, _ODD
cdef object _pack_head, _pack_sending, digest_of, get_ident

cpdef unsigned long long check_of(
    unsigned long long place, int kind, int small, long long number, unsigned long long digest
) noexcept

@cython.locals(kind=cython.longlong, is_teams=cython.longlong)
cpdef object fingerprint(long long label, bytes content)

cpdef tuple site_of(Call call)
cpdef long long answer_of(Call call) except? -2


@cython.final
cdef class Tape:
    cdef object _path, _rank, _lock, _window, _window_at, _bulk_size
    cdef object _file
    cdef int _bulk
    cdef Py_ssize_t _offset, _polls_at
    cdef long long _records, _records_with_polls, _polls
    cdef public long long pending_poll

    @cython.locals(length=Py_ssize_t, at=Py_ssize_t, place=cython.longlong, digest=cython.ulonglong)
    cpdef put(self, int kind, int small, long long number, bytes payload)

    cpdef put_in_order(self, int kind, int small, long long number, bytes payload)
    cpdef count_empty_poll(self)


cdef class TapedMailbox(Mailbox):
    cdef Mailbox _inner
    cdef Tape _tape
    cdef public int misses
    cdef public unsigned long caller

    cpdef send(self, int rank, long long label, bytes content)

    @cython.locals(inner=Mailbox, is_here=bint, misses=int, content=bytes)
    cpdef bint poll(self, bint patient) except -1


cdef class TapedCalls(Observer):
    cdef TapedMailbox _mailbox
    cdef Tape _tape
    cdef dict _sites

    @cython.locals(site=cython.longlong)
    cpdef object begin(self, Call call)

    @cython.locals(answer=cython.longlong)
    cpdef end(self, Call call, object token)
