cdef dict _modules, _has_dlpack
cdef object _dumps

cpdef bint is_tensor(value) except -1
cdef _torch_of(value)
cpdef bytes pickled_with(value, buffer_callback)
