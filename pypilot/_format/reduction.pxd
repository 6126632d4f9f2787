cimport cython

from pypilot._format.codec cimport Codec
from pypilot._format.combiners cimport Combiner, NumberCombiner


cdef class Operand:
    cdef readonly object field
    cdef readonly Combiner combiner

    cpdef lift(self, value, bint borrowed)
    cpdef lower(self, total, bint borrowed)


cdef class NumberOperand(Operand):
    cdef object _kind, _lowest, _highest

    cpdef lift(self, value, bint borrowed)
    cdef bint _fits(self, number) except -1
    cpdef lower(self, total, bint borrowed)


cdef class ArrayOperand(Operand):
    cdef readonly object working
    cdef object _ndarray, _dtype, _shape
    cdef bint _is_changed, _comes_flat

    cpdef lift(self, value, bint borrowed)
    cpdef lower(self, total, bint borrowed)


@cython.final
cdef class Reduction:
    cdef tuple _fields
    cdef readonly list sides, operands

    @cython.locals(operand=Operand, term=Py_ssize_t)
    cpdef list lift(self, value, bint borrowed)

    @cython.locals(term=Py_ssize_t)
    cpdef list add(self, list totals, received)

    @cython.locals(operand=Operand)
    cpdef combine(self, Py_ssize_t term, left, right)

    @cython.locals(operand=Operand, term=Py_ssize_t)
    cpdef lower(self, list totals, of, bint borrowed)


@cython.final
cdef class Reductions:
    cdef readonly Codec codec
    cdef list _shaped
    cdef Reduction _fixed
    cdef tuple _last_message, _last_own

    cpdef Reduction for_message(self, bytes content)

    @cython.locals(reduction=Reduction, last=tuple, is_alike=bint)
    cpdef tuple for_own(self, own)
