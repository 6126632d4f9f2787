cimport cython

from pypilot._protocol.ends cimport Inlet, Outlet, await_readers
from pypilot._protocol.node cimport Node

cdef int MEETING, SMALL

@cython.locals(node=Node, outlet=Outlet, message=tuple, kind=int, place=Py_ssize_t)
cpdef send_to_each(list outlets, list messages, tuple site)

@cython.locals(node=Node, outlet=Outlet, kind=int)
cpdef send_to_all(list outlets, tuple message, members, tuple site)

@cython.locals(node=Node)
cpdef attend_broadcast(Inlet inlet, members, tuple site, buffers)
