cimport cython

from pypilot._format.raw_bytes cimport count_in
from pypilot._transport.mailbox cimport Mailbox

cdef int SMALL, LARGE, MEETING, CLOSE, FINISHED, NOTICE_PART, NOTICE_END, OPEN, GREETING
cdef int KIND_BITS, RANK_BITS
cdef long long AHEAD
cdef Py_ssize_t SMALL_LIMIT, MEETING_SIZE


cdef class End:
    cdef readonly long long channel
    cdef readonly int peer
    cdef readonly list arrivals


@cython.final
cdef class Node:
    cdef readonly object transport
    cdef readonly Mailbox mailbox
    cdef public bint is_unbuffered, is_committed, must_deliver, has_finished
    cdef readonly dict ends, link_makers, listeners, tasks
    cdef readonly list releases
    cdef readonly set owing_credit, finished_peers
    cdef public object on_long_wait, current_wait, interrupted_wait, next_team, streams
    cdef public long long handed_out
    cdef unsigned long long _arrivals, _arrivals_on_links
    cdef list _moving
    cdef dict _tallies
    cdef set _contacts, _told_finished
    cdef object _moved_at, _notices, _edition, _versions

    cpdef int kind_of_message(self, Py_ssize_t size, bint may_meet)

    @cython.locals(
        mailbox=Mailbox, content=bytes, number=cython.longlong, team=cython.longlong, kind=int, end=End
    )
    cpdef sort_arrival(self)

    @cython.locals(early=End)
    cpdef add_end(self, End end)

    cpdef remove_end(self, End end)
    cpdef bint receive(self) except -1
    cpdef set_moving(self, object transfers)
    cpdef complete(self, object transfers=*)

    @cython.locals(moving=list)
    cpdef bint has_moved(self) except -1

    @cython.locals(mailbox=Mailbox)
    cpdef bint receive_soon(self) except -1
