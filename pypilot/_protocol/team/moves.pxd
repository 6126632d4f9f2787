cimport cython

from pypilot._format.parcels cimport (
    copied,
    lengths_of,
    pack,
    pack_list,
    parts_within,
    buffers_of,
    size_of,
    unpack,
)
from pypilot._format.raw_bytes cimport cut, joined
from pypilot._protocol.team.butterfly cimport Butterfly, Step
from pypilot._protocol.team.member cimport Member

cdef int _EVERYONE
cdef tuple NOTHING, _IN_PLACE

cpdef barrier(Member member, signature)
cpdef scatter(Member member, signature, list shares)
cpdef gather(Member member, signature, value, root)

@cython.locals(to=Py_ssize_t)
cpdef list alltoall(Member member, signature, list shares)

@cython.locals(items=list, large=dict, own=tuple)
cpdef list deliver(Member member, signature, dict values, list givers=*)

@cython.locals(items=list, large=dict, taken=list, place=Py_ssize_t)
cpdef deliver_into(Member member, signature, dict arrays, dict targets)

@cython.locals(items=list, parcel=tuple, receiver=int)
cdef list _begin_delivery(Member member, signature, dict values, dict large, Py_ssize_t size)

@cython.locals(givers=list, came=list, place=Py_ssize_t)
cpdef dict deliver_by_giver(Member member, signature, dict values)

@cython.locals(items=list, own=tuple, to=int)
cpdef list allgather(Member member, signature, value)

@cython.locals(own=tuple, parcel=tuple)
cpdef broadcast(Member member, signature, value, int root, out)

@cython.locals(marked=bytes, end=Py_ssize_t)
cpdef tuple spread(Member member, tuple own, int root, out=*)

@cython.locals(parcel=tuple, giver=int, receiver=int)
cpdef shift(Member member, signature, value, by)

cdef tuple _item(Member member, int receiver, tuple parcel)

@cython.locals(
    butterfly=Butterfly, step=Step, passed=list, kept=list, item=tuple, receiver=int, parcel=tuple
)
cdef list _carry(Member member, list items)

@cython.locals(taken=list, before=Py_ssize_t, item=tuple, parcel=tuple)
cdef list _complete(Member member, list items, tuple own, dict large)

@cython.locals(taken=list, item=tuple, giver=int)
cdef list _start_moving(Member member, list items, dict large, dict targets)
