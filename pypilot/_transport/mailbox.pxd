cdef class Mailbox:
    cdef public long long label
    cdef public bytes content
    cdef public bint is_open

    cpdef send(self, int rank, long long label, bytes content)
    cpdef bint poll(self, bint patient) except -1
