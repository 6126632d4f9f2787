from pypilot._format.parcels cimport is_plain_array
from pypilot._format.tensors cimport is_tensor

cpdef require_array(value, role, bint to_fill)
cpdef bint are_alike(first, second) except -1
cpdef require_like(out, value)
cpdef bint fill(out, value) except -1
