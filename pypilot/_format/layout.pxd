cimport cython

cpdef tuple join(bytes key, object parts, object size, bytes note)

@cython.locals(at=Py_ssize_t, length=Py_ssize_t, parts=list)
cpdef list split(bytes content, object separate)

cpdef list rooms_for(bytes content)
cpdef object room_of(object length)
