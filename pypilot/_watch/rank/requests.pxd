cimport cython

from pypilot._watch.rank.records cimport Method, Operation
from pypilot._watch.rank.tracker cimport Tracker

cdef object _NULL
cdef int _ONE, _ANY, _SOME, _ALL


@cython.final
cdef class Requests:
    cdef Tracker _tracker
    cdef object _handle_of, _status

    @cython.locals(
        tracker=Tracker, requests=list, handles=list, operations=list, call=Operation,
        is_known=bint, needs_status=bint, site=int, n=Py_ssize_t,
    )
    cpdef finish(self, Method method, given, statuses)

    @cython.locals(has_found=bint, place=Py_ssize_t, index=Py_ssize_t)
    cdef bint _complete_ended(
        self, Method method, list requests, list handles, statuses, result
    ) except -1

    @cython.locals(call=Operation)
    cdef _complete(self, handle, status)

    @cython.locals(tracker=Tracker, call=Operation)
    cpdef after_cancel(self, request)
