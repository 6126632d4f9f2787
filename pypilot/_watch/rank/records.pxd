cimport cython
from libc.stdint cimport int64_t

from pypilot._watch.rank.primitives cimport Log

cdef int _SITE_SHIFT, _TYPE_SHIFT, _TAG_SHIFT, _PEER_SHIFT


@cython.final
cdef class Method:
    cdef readonly str name
    cdef readonly object real
    cdef public object followed
    cdef public Method gated
    cdef public int role
    cdef readonly int shape
    cdef readonly int64_t word
    cdef readonly bint is_pickled, returns_request, is_poll, any_suffices


cdef class Operation


@cython.final
cdef class Communicator:
    cdef readonly object number, name, ranks
    cdef readonly int64_t member, size
    cdef public int doubt
    cdef public bint is_freed, has_passed_gate
    cdef readonly Log collectives
    cdef readonly dict streams, receives
    cdef Py_ssize_t _most_streams
    cdef int64_t _last_keys[2]
    cdef list _last_logs
    cdef int64_t _open_type

    @cython.locals(key=int64_t, log=Log)
    cdef Log stream(self, int64_t peer, int64_t tag, int is_incoming)
    cdef post(self, Operation receive)
    @cython.locals(other=Operation)
    cdef note_received(self, Operation receive, int64_t source, int64_t tag)


@cython.final
cdef class Operation:
    cdef readonly Method method
    cdef readonly Communicator communicator
    cdef readonly Log log
    cdef readonly int role
    cdef readonly int64_t site, peer, tag, type, size, number
    cdef public object call

    cdef describe(self, Method method, Communicator communicator, int64_t site)
    cdef int64_t word(self) noexcept
