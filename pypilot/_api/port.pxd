cimport cython

from pypilot._api.context cimport Context
from pypilot._api.observer cimport Call
from pypilot._format.codec cimport Codec
from pypilot._protocol.ends cimport Inlet, Outlet

cdef int MEETING


@cython.final
cdef class Codecs:
    cdef Context _context
    cdef object _reducing
    cdef dict _known

    @cython.locals(codec=Codec)
    cpdef tuple to_write(self, object fmt, tuple arguments)

    cpdef Codec to_read(self, object fmt, tuple parameters)


cdef class Port:
    cdef readonly Context _context
    cdef readonly object _spec, _members
    cdef readonly Codecs _codecs
    cdef readonly Outlet _outlet
    cdef readonly Inlet _inlet
    cdef readonly bint _is_hubs, _reduces

    @cython.locals(context=Context, outlet=Outlet, codec=Codec, message=tuple)
    cdef object _write(self, object name, object fmt, tuple arguments)

    @cython.locals(context=Context, inlet=Inlet, codec=Codec, kind=int)
    cdef object _read(self, object name, object fmt, tuple args, object timeout, out, Call call)

    @cython.locals(context=Context, inlet=Inlet, call=Call)
    cdef tuple _look(self, object name)

    cdef bint _meets(self, Codec codec, Py_ssize_t size) except -1


cdef class FormatPort(Port):
    pass


cdef class TypedPort(Port):
    cdef readonly Codec _codec
    cdef readonly object _type


cpdef tuple values_of(Codec codec, object value)

@cython.locals(message=tuple)
cpdef tuple next_message(Port port, Codec codec)
cpdef require_writer(Port port, object call)
cpdef require_reader(Port port, object call)
