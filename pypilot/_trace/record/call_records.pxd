cimport cython

from pypilot._api.observer cimport Call, Observer
from pypilot._trace.record.details cimport Details
from pypilot._trace.record.stamps cimport stamp_begin, stamp_end, stamp_numbers

cdef int _DONE
cdef Py_ssize_t RECORD_SIZE, WINDOW_SIZE
cdef object _current_frame


@cython.final
cdef class _Recent:
    cdef object code, name, format
    cdef bint is_poll, is_write, is_on_team, has_one_term
    cdef bytes codes
    cdef unsigned int number


cdef class CallRecords(Observer):
    cdef readonly object writer
    cdef object _sites, _count_after_last_poll
    cdef Details _details
    cdef dict _recent, _fruitless

    @cython.locals(site=_Recent, offset=Py_ssize_t, values=tuple)
    cpdef object begin(self, Call call)

    @cython.locals(site=_Recent)
    cdef _Recent _site_of(self, Call call)

    cpdef end(self, Call call, object token)
