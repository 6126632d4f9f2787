cimport cython

from pypilot._format.parcels cimport (
    copied,
    lengths_of,
    pack,
    pack_list,
    parts_within,
    rooms_of,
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

@cython.locals(items=list, large=dict, own=tuple, parcel=tuple, size=Py_ssize_t, receiver=int)
cpdef list deliver(Member member, signature, dict values, list givers=*)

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

@cython.locals(taken=list, before=Py_ssize_t, item=tuple, giver=int, parcel=tuple)
cdef list _complete(Member member, list items, tuple own, dict large)
