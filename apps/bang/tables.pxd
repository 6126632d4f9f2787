cimport cython
from libc.stdint cimport int16_t, uint8_t, uint16_t, uint64_t

from pypilot_apps.bang.records cimport Records


@cython.final
cdef class Tabulator:
    cdef readonly object tables, records, runs, suspects, ranges
    cdef readonly bint ascending
    cdef object _draft, _ranks, _new_ranges
    cdef Py_ssize_t _collisions, _vehicles, _first_vehicle, _lowest, _highest

    @cython.locals(
        codes=uint16_t[::1], starts=uint8_t[::1], years=uint16_t[::1],
        months=uint8_t[::1], weekdays=uint8_t[::1], vehicle_counts=uint8_t[::1],
        roads=uint8_t[::1], ages=int16_t[::1], ranks=uint16_t[::1], has_case=bint,
        collisions=Py_ssize_t, vehicles=Py_ssize_t, first_vehicle=Py_ssize_t, lowest=Py_ssize_t,
        highest=Py_ssize_t, row=Py_ssize_t, at=Py_ssize_t, start=Py_ssize_t, year=int,
        model_year=int, rank=Py_ssize_t, is_vehicle=Py_ssize_t, same=Py_ssize_t,
    )
    cdef _add_rows(self, Records records, Py_ssize_t begin, Py_ssize_t end)

    @cython.locals(
        codes=uint16_t[::1], starts=uint8_t[::1], cases=uint64_t[::1],
        run=Py_ssize_t, row=Py_ssize_t, per_year=uint64_t, key=uint64_t, high=uint64_t,
        found=uint64_t[::1], count=Py_ssize_t, descends=bint,
    )
    cdef _note_order(self, Records records, Py_ssize_t begin, Py_ssize_t end)
