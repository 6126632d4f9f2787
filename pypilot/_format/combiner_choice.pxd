from pypilot._format.combiners cimport Combiner, Copying, NumberCombiner
from pypilot._format.tensors cimport is_tensor

cdef dict _choices

cpdef Combiner combiner_for(value, op, bint each=*)
