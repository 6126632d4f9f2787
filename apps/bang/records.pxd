cimport cython
from libc.stdint cimport uint8_t, uint16_t, uint64_t


@cython.final
cdef class Records:
    cdef readonly Py_ssize_t count
    cdef readonly object codes, cases, starts

    @cython.locals(
        count=Py_ssize_t, row=Py_ssize_t, at=Py_ssize_t, new_first=uint8_t,
        codes=uint16_t[::1], cases=uint64_t[::1], words=uint64_t[::1],
        starts=uint8_t[::1], a=uint64_t, b=uint64_t, c=uint64_t, vehicle=uint64_t,
        year=uint64_t, case=uint64_t, differs=uint64_t,
    )
    cpdef tuple mark_starts(self, before)

    @cython.locals(
        codes=uint16_t[::1], row=Py_ssize_t, first=Py_ssize_t, at=Py_ssize_t,
        year=uint16_t, mix=uint64_t, total=uint64_t,
    )
    cpdef add_checksums(self, counts, sums)
