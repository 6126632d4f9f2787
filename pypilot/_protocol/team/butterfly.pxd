cimport cython


@cython.final
cdef class Step:
    cdef readonly int partner, bit
    cdef readonly bint gives, takes, is_outcome


@cython.final
cdef class Butterfly:
    cdef readonly int index, seat
    cdef readonly bint is_guest
    cdef readonly object companion
    cdef readonly list rounds, steps
    cdef int _seats, _guests

    cpdef int seat_of(self, int index)
    cpdef bint leads_to(self, Step step, int index)
