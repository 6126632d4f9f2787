cimport cython

from pypilot._protocol.team.member cimport Member

cpdef barrier(Member member, signature)

@cython.locals(given=dict)
cpdef list deliver(Member member, signature, dict values)

cpdef list allgather(Member member, signature, value)
cpdef broadcast(Member member, signature, value, root, out)

@cython.locals(marked=bytes)
cpdef tuple spread(Member member, own, root, out=*)

cpdef shift(Member member, signature, value, by)

@cython.locals(faces=list)
cpdef exchange(Member member, signature, array, halo)

cdef tuple _item(Member member, receiver, tuple parcel)

@cython.locals(passed=list, kept=list, item=tuple)
cdef list _carry(Member member, list items)

@cython.locals(taken=dict, receivers=list)
cdef list _complete(Member member, dict given, list items, own)

cdef _landing(out, head, parts)
