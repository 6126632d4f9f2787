from pypilot._api.context cimport Context
from pypilot._api.observer cimport Call
from pypilot._api.port cimport Codecs


cdef class Bundle:
    cdef readonly Context _context
    cdef readonly object _spec, _members
    cdef readonly tuple _channels
    cdef readonly bint _is_hub
    cdef list _own
    cdef readonly Codecs _codecs

    cpdef Call _observed(self, name, fmt, tuple arguments)
    cpdef _require_hub(self, call)
    cpdef _own_channel(self, call)
