"""The compiled twin of `stamps.py`. `format.py` describes the bytes."""

from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.float cimport PyFloat_AsDouble
from cpython.long cimport PyLong_AsLongLong, PyLong_AsUnsignedLongLong
from cpython.number cimport PyNumber_Index
from cpython.time cimport perf_counter_ns
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

import mmap

Window = mmap.mmap | bytearray


cdef extern from "<stdatomic.h>":
    void atomic_signal_fence(int order)
    int memory_order_release


cdef enum:
    PREVIEW_AT = 8
    PREVIEW_SIZE = 32
    SITE_AT = 40
    OUTCOME_AT = 44
    SIZE_AT = 48
    END_TIME_AT = 56
    RECORD_SIZE = 64


cpdef stamp_begin(object window, Py_ssize_t offset, bytes preview, unsigned int site):
    begin(record_at(window, offset), preview, min(len(preview), PREVIEW_SIZE), site)


cpdef stamp_numbers(object window, Py_ssize_t offset, bytes codes, tuple values, unsigned int site):
    cdef char preview[PREVIEW_SIZE]
    cdef Py_ssize_t index
    cdef uint64_t bits
    cdef double real
    if len(values) != len(codes) or 8 * len(codes) > PREVIEW_SIZE:
        raise ValueError("there is not one value for each code")
    for index in range(len(codes)):
        if (<char *>codes)[index] == b"d":
            real = PyFloat_AsDouble(values[index])
            memcpy(&bits, &real, 8)
        elif (<char *>codes)[index] == b"q":
            bits = PyLong_AsLongLong(values[index])
        else:
            bits = PyLong_AsUnsignedLongLong(PyNumber_Index(values[index]))
        put(preview + 8 * index, bits, 8)
    begin(record_at(window, offset), preview, 8 * len(codes), site)


cpdef stamp_end(object window, Py_ssize_t offset, int outcome, long long size):
    cdef char *record = record_at(window, offset)
    put(record + OUTCOME_AT, outcome, 4)
    put(record + SIZE_AT, size, 8)
    atomic_signal_fence(memory_order_release)
    put(record + END_TIME_AT, perf_counter_ns(), 8)


cdef void begin(char *record, const char *preview, Py_ssize_t length, unsigned int site) noexcept:
    put(record, perf_counter_ns(), 8)
    memset(record + PREVIEW_AT, 0, PREVIEW_SIZE)
    memcpy(record + PREVIEW_AT, preview, length)
    # The last field makes a half count, so a process that is killed must not have written it early.
    atomic_signal_fence(memory_order_release)
    put(record + SITE_AT, site, 4)


cdef char *record_at(object window, Py_ssize_t offset) except NULL:
    """The caller holds the window, and runs no Python code while it uses the address."""
    cdef Py_buffer view
    PyObject_GetBuffer(window, &view, PyBUF_WRITABLE)
    cdef char *start = <char *>view.buf
    cdef bint fits = 0 <= offset <= view.len - RECORD_SIZE
    PyBuffer_Release(&view)
    if not fits:
        raise IndexError("the record lies outside its window")
    return start + offset


cdef inline void put(char *at, uint64_t number, int width) noexcept:
    """Write a little-endian number in one step."""
    cdef unsigned char digits[8]
    cdef int place
    for place in range(width):
        digits[place] = <unsigned char>(number >> 8 * place)
    memcpy(at, digits, width)
