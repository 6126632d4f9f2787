from pypilot._format.out_arrays cimport fill, require_like
from pypilot._format.parcels cimport copied, pack, size_of, unpack


cdef class Combiner:
    cdef public object function, operator, operand, native_operator
    cdef public bint is_repeatable, is_split, has_stages, may_wrap

    cpdef lift(self, value)
    cpdef size_of(self, lifted)
    cpdef tuple pack(self, total)
    cpdef unpack(self, tuple parcel)
    cpdef combine(self, left, right)
    cpdef absorb(self, left, right)
    cpdef finish(self, total)
    cpdef lower(self, total)
    cpdef require_out(self, out, value)
    cpdef lower_into(self, total, out)


cdef class Copying(Combiner):
    cdef Combiner _inner

    cpdef lift(self, value)
    cpdef size_of(self, lifted)
    cpdef tuple pack(self, total)
    cpdef unpack(self, tuple parcel)
    cpdef combine(self, left, right)
    cpdef finish(self, total)


cdef class NumberCombiner(Combiner):
    cdef object _given, _plain

    cpdef lift(self, value)
    cpdef finish(self, total)
