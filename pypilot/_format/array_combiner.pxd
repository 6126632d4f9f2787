from pypilot._format.combiners cimport Combiner, Copying
from pypilot._format.parcels cimport is_plain_array, pack_items
from pypilot._format.raw_bytes cimport copy_bytes, with_items
from pypilot._format.sums cimport add, added

cdef Py_ssize_t SMALL_LIMIT
cdef object _ndarray, _empty, _Wrapped


cdef class ArrayCombiner(Combiner):
    cdef readonly object dtype, working, count
    cdef object _name, _size
    cdef tuple _shape, _order
    cdef int _adder
    cdef bint _is_logical, _is_scalar, _is_converted, _is_direct, _is_small

    cpdef lift(self, value)
    cpdef array_of(self, total)
    cpdef size_of(self, lifted)
    cpdef tuple pack(self, total)
    cpdef unpack(self, tuple parcel)
    cpdef combine(self, left, right)
    cpdef absorb(self, left, right)
    cdef _combined(self, left, right, total)
    cpdef finish(self, total)
    cpdef lower(self, total)
    cpdef lower_into(self, total, out)
    cpdef shaped(self, items)


cdef class CheckedCombiner(Combiner):
    cpdef finish(self, total)
