cimport cython
from libc.stdint cimport int64_t

from pypilot._watch.rank.buffers cimport Buffers
from pypilot._watch.rank.primitives cimport Log, Sites
from pypilot._watch.rank.records cimport Communicator, Method, Operation

cdef int _RECEIVE, _PROBE, _COLLECTIVE, _PICKLE, _UNSURE, _OPERATOR_SHIFT, _TYPE_SHIFT
cdef int NO_DATA, WHOLE, GATHER, SCATTER, ALLGATHER, ALLTOALL
cdef int GATHERV, SCATTERV, ALLGATHERV, ALLTOALLV
cdef int64_t _SHARES_TAG, _ANY_SOURCE, _ANY_TAG
cdef object _IN_PLACE
cdef dict _OPERATORS
cdef tuple _OWN_CLASSES


@cython.locals(value=int64_t)
cdef int64_t _whole(number) except? -1


@cython.final
cdef class Tracker:
    cdef readonly Sites sites
    cdef readonly dict communicators, requests
    cdef public object tracer
    cdef readonly int64_t serial, site
    cdef readonly Method method
    cdef readonly object operations
    cdef readonly tuple last_error
    cdef Buffers _buffers
    cdef object _status, _last_object
    cdef Communicator _last
    cdef Operation _first, _second
    cdef tuple _one, _both

    @cython.locals(site=int, known=Communicator)
    cpdef Communicator find(self, comm)

    @cython.locals(known=Communicator, send=Operation)
    cpdef send(self, Method method, comm, data, dest, tag)

    @cython.locals(known=Communicator, receive=Operation)
    cpdef post(self, Method method, comm, buffer, source, tag)

    @cython.locals(known=Communicator)
    cpdef receive(self, Method method, comm, buffer, source, tag, status)

    @cython.locals(known=Communicator)
    cpdef probe(self, Method method, comm, source, tag, status)

    @cython.locals(known=Communicator)
    cpdef exchange(self, Method method, tuple arguments, bint replaces)

    @cython.locals(known=Communicator, call=Operation, word=int64_t, operator=int64_t)
    cpdef collective(self, Method method, tuple arguments, sent, got, op, root)

    @cython.locals(
        buffers=Buffers, shape=int, members=int64_t, is_root=bint, is_in_place=bint,
        is_incoming=bint, shares=list,
    )
    cdef _read_buffers(self, Operation call, sent, got)

    @cython.locals(
        known=Communicator, buffers=Buffers, word=int64_t, typed=int64_t, peer=int64_t,
        size=int64_t,
    )
    cdef _note_shares(self, Operation call, spec, int is_incoming, bint has_all)

    @cython.locals(log=Log)
    cdef _note_send(self, Operation send, Method method, Communicator known, data, dest, tag)

    @cython.locals(peer=int64_t, label=int64_t)
    cdef _describe_receive(
        self, Operation call, Method method, Communicator known, into, source, tag
    )

    cdef _status_for(self, Operation receive, status)
    cdef bint needs_status(self, Operation call) noexcept
    cdef _call(self, Method method, tuple arguments, Operation call)

    @cython.locals(has_found=bint)
    cdef _call_receiving(
        self, Method method, tuple arguments, tuple operations, Operation receive, status
    )

    @cython.locals(earlier=Operation)
    cdef _open(self, Operation call, request)

    cdef enter(self, Method method, operations)

    @cython.locals(source=int64_t, tag=int64_t)
    cdef complete(self, Operation call, status)

    cdef leave(self, bint has_found)
