cimport cython

from pypilot._format.combiners cimport Combiner
from pypilot._format.out_arrays cimport require_like
from pypilot._format.parcels cimport is_plain_array
from pypilot._format.tensors cimport is_tensor


cdef class _Converted(Combiner):
    cdef readonly object flat

    cpdef size_of(self, lifted)
    cpdef tuple pack(self, total)
    cpdef unpack(self, tuple parcel)
    cpdef combine(self, left, right)
    cpdef lower(self, total)


cdef class Nest(_Converted):
    cdef object _tree, _plan
    cdef list _leaves, _marks, _values, _outs, _buffers
    cdef dict _others

    cdef bint _is_lone(self, list groups) except -1
    cdef _combiner(self, list groups)
    cdef _joined(self, list groups)
    cdef list _cut(self, list groups, result)
    cdef _as_given(self, place, result)
    cdef _built(self, list found)
    cpdef lift(self, value)
    cpdef require_out(self, out, value)
    cdef list _leaves_of(self, nest)
    cdef bint _is_direct(self, place) except -1


@cython.locals(is_dict=bint)
cdef _walk(nest, list leaves, list marks, int depth)
cdef _grown(tree, list leaves)
