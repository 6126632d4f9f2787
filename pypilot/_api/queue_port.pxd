cimport cython

from pypilot._api.context cimport Context
from pypilot._api.observer cimport Call
from pypilot._api.port cimport values_of
from pypilot._format.codec cimport Codec
from pypilot._protocol.ends cimport Inlet
from pypilot._protocol.queues cimport QueueReaderEnd, QueueStore


cdef class QueuePort:
    cdef readonly Context _context
    cdef readonly Codec _codec
    cdef readonly object _spec, _type
    cdef tuple _send_site, _receive_site
    cdef Py_ssize_t _capacity
    cdef QueueStore _store
    cdef QueueReaderEnd _reader_end

    @cython.locals(message=tuple, context=Context)
    cdef object _send(self, object value)

    @cython.locals(message=tuple)
    cdef tuple _item(self, object call, tuple values)

    @cython.locals(context=Context, inlet=Inlet, codec=Codec)
    cdef object _receive(self, object timeout, object out, Call call)


cdef require_writer(QueuePort port, object call)
cdef require_reader(QueuePort port, object call)
