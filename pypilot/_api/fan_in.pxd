cimport cython

from pypilot._api.bundle cimport Bundle
from pypilot._api.context cimport Context
from pypilot._api.observer cimport Call
from pypilot._api.port cimport Port, next_message
from pypilot._format.codec cimport Codec
from pypilot._format.reduction cimport Reduction, Reductions
from pypilot._protocol.ends cimport Inlet

cdef object _NOTHING


cdef class _FanIn(Bundle):
    @cython.locals(context=Context, channel=Port, messages=list)
    cdef list _collect(self, name, Codec codec, timeout, Call call, tuple wanted)

    @cython.locals(channel=Port, missing=list)
    cdef _hold_all(self, name, Codec codec, timeout, deadline)

    cdef _check(self, tuple wanted)


@cython.locals(channel=Port, inlet=Inlet)
cdef list _still_missing(list channels, Codec codec)


cdef class Gatherer(_FanIn):
    @cython.locals(codec=Codec, message=tuple)
    cdef _gather(self, fmt, tuple args, timeout, Call call)


cdef class Reducer(_FanIn):
    cdef Reductions _reductions

    @cython.locals(codec=Codec, reductions=Reductions, reduction=Reduction, message=tuple)
    cdef _reduce(self, fmt, tuple args, own, timeout, Call call)

    @cython.locals(channel=Port, reductions=Reductions, first=Reduction, reduction=Reduction)
    cdef _check(self, tuple wanted)

    cdef _check_own(self, Codec codec, own)
