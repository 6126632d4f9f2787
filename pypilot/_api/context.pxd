cimport cython

from pypilot._protocol.node cimport Node


@cython.final
cdef class Context:
    cdef readonly object transport, rank, graph, options, phase
    cdef readonly Node node
    cdef readonly list observers
    cdef readonly bint is_running, is_tended
    cdef bint _is_forked
    cdef readonly dict unlocked, unbegun_writes, unfinished
    cdef readonly object break_off
    cdef object _tending, _refusal
    cdef public int polls_to_time
    cdef public object on_poll, abandoned, rescue

    cpdef lock(self)
    cpdef begin_poll(self)
    cpdef found_nothing(self, object call, object subject)
    cpdef settle(self, object error)
    cpdef object deadline_after(self, object timeout)
