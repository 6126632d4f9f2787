cimport cython

from pypilot._api.bundle cimport Bundle
from pypilot._api.context cimport Context
from pypilot._api.port cimport Port
from pypilot._format.codec cimport Codec
from pypilot._protocol.collectives cimport send_to_all, send_to_each


cdef class _FanOut(Bundle):
    @cython.locals(context=Context, channel=Port, outlets=list)
    cdef _send(self, tuple site, tuple common, list shares)


cdef class Broadcaster(_FanOut):
    @cython.locals(codec=Codec, message=tuple)
    cdef _broadcast(self, fmt, tuple arguments)


cdef class Scatterer(_FanOut):
    @cython.locals(codec=Codec, sequences=tuple, message=tuple, place=Py_ssize_t, column=list)
    cdef _scatter(self, fmt, tuple arguments)

    cdef list _one_share_each(self, sequence)
