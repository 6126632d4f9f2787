cimport cython
from libc.stdint cimport int16_t, uint8_t, uint16_t, uint32_t


@cython.locals(years=uint16_t[::1], before=uint16_t, index=Py_ssize_t)
cpdef set years_in(table)

@cython.locals(
    year=uint16_t[::1], month=uint8_t[::1], fatal=uint32_t[::1],
    index=Py_ssize_t,
)
cpdef months(table, const uint32_t[::1] rows, long long[::1] tally)

@cython.locals(index=Py_ssize_t)
cpdef codes(const uint8_t[::1] column, long long[::1] tally)

@cython.locals(vehicles=uint8_t[::1], most=long, index=Py_ssize_t)
cpdef largest(table, long long[::1] tally)

@cython.locals(
    age=int16_t[::1], unknown=int, known=long, new=long, total=long, index=Py_ssize_t
)
cpdef ages(table, long long[::1] tally)
