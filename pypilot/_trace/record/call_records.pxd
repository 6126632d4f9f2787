cimport cython

from pypilot._api.observer cimport Call

cdef object _begin, _end, _DONE, clock
cdef Py_ssize_t END_AT, RECORD_SIZE, WINDOW_SIZE

cdef bint _is_from(object site, Call call) except -1
