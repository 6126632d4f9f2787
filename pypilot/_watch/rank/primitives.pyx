"""The compiled twin of `primitives.py`."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.stdint cimport int64_t

from pypilot._base.place import is_internal

cdef extern from "Python.h":
    ctypedef struct PyFrameObject:
        pass
    ctypedef struct PyTypeObject:
        pass
    PyFrameObject* PyEval_GetFrame()
    object PyFrame_GetCode "(PyObject*)PyFrame_GetCode"(PyFrameObject*)
    int PyFrame_GetLasti(PyFrameObject*)
    unsigned long PyThread_get_thread_ident()
    void PyType_Modified(PyTypeObject*)
    int Py_AtExit(void (*)() noexcept nogil)

cdef extern from "<sys/socket.h>" nogil:
    enum: SHUT_RDWR
    int shutdown(int, int)

MOST_SITES = 100_000


@cython.final
cdef class Log:
    def __dealloc__(self):
        PyMem_Free(self._words)

    cdef int add(self, int64_t word, int64_t size) except -1:
        cdef void* grown
        if self._length == self._capacity:
            grown = PyMem_Realloc(self._words, (2 * self._capacity + 8) * sizeof(int64_t))
            if grown == NULL:
                raise MemoryError
            self._words, self._capacity = <int64_t*>grown, 2 * self._capacity + 8
        self._words[self._length] = word
        self._words[self._length + 1] = size
        self._length += 2
        self.total += 1
        return 0

    cpdef bint is_empty(self) noexcept:
        return self._length == 0

    def take(self):
        taken = (<char*>self._words)[: self._length * sizeof(int64_t)]
        if 8 * self._length < self._capacity:
            PyMem_Free(self._words)
            self._words, self._capacity = NULL, 0
        self._length = 0
        return taken


@cython.final
cdef class Sites:
    def __init__(self):
        self.thread = PyThread_get_thread_ident()
        self.known = [None]
        self._numbers = {}

    cdef int here(self) except -2:
        if PyThread_get_thread_ident() != self.thread:
            return -1
        cdef PyFrameObject* frame = PyEval_GetFrame()
        if frame == NULL:
            return 0
        code = PyFrame_GetCode(frame)
        cdef int instruction = PyFrame_GetLasti(frame)
        cdef Recent* recent = &self._recent[((<size_t><void*>code >> 4) + (instruction >> 1)) & 255]
        if recent.code != <void*>code or recent.instruction != instruction:
            caller = <object>frame
            while is_internal(caller.f_code.co_filename) and caller.f_back:
                caller = caller.f_back
            key = id(caller.f_code), caller.f_lasti
            if key not in self._numbers:
                if len(self.known) >= MOST_SITES:
                    return 0
                self._numbers[key] = len(self.known)
                self.known.append((caller.f_code, caller.f_lasti))
            if caller is not <object>frame:
                return self._numbers[key]
            recent.code, recent.instruction = <void*>code, instruction
            recent.number = self._numbers[key]
        return recent.number


def note_change(type kind):
    PyType_Modified(<PyTypeObject*>kind)


cdef int last_link = -1


cdef void close_last_link() noexcept nogil:
    shutdown(last_link, SHUT_RDWR)


def close_after_python(link):
    global last_link
    last_link = link.detach()
    # The latest runs first, so this comes just before mpi4py finalizes MPI.
    Py_AtExit(close_last_link)
