cimport cython

from pypilot._format.parcels cimport pack_items, view_items
from pypilot._format.raw_bytes cimport fill_items, with_items
from pypilot._protocol.team.member cimport Member

cdef Py_ssize_t SMALL_LIMIT


@cython.final
cdef class Halo:
    cdef readonly object dtype, size
    cdef readonly bint has_no_padding
    cdef readonly list axes


@cython.locals(
    neighbours=list, sent=list, filled=list, faces=list, face=tuple, is_large=bint, lands=bint,
    side=Py_ssize_t,
)
cpdef exchange(Member member, signature, array, Halo halo)

cdef tuple _packed(face, Halo halo)
