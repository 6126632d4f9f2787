cpdef bint add(int adder, object left, object right, object total) except -1
cpdef bytes added(int adder, bytes left, bytes right)
