"""The compiled twin of `raw_bytes.py`."""

cimport cython
from cpython.buffer cimport (
    PyBUF_SIMPLE,
    PyBUF_STRIDES,
    PyBUF_WRITABLE,
    PyBuffer_FillInfo,
    PyBuffer_IsContiguous,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.unicode cimport PyUnicode_AsEncodedString, PyUnicode_DATA
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcpy, memmove


cdef extern from "Python.h":
    bint PyUnicode_IS_COMPACT_ASCII(object text)


Item = tuple[int, int, bytes, list[int]]


cdef struct ItemCounts:
    int32_t giver, receiver
    uint32_t head_length, parts


cdef enum:
    # A copy of shorter text is quicker than a view.
    SHORTEST_VIEW = 4097


@cython.final
cdef class _Ascii:
    """Lends out the characters of an ASCII string, which are its UTF-8 too."""

    cdef str text

    def __getbuffer__(self, Py_buffer *view, int flags):
        PyBuffer_FillInfo(view, self, PyUnicode_DATA(self.text), len(self.text), True, flags)


cpdef bytes cut(bytes content, Py_ssize_t start, Py_ssize_t stop):
    stop = min(stop, len(content))
    if not 0 <= start < stop:
        return b""
    return PyBytes_FromStringAndSize(PyBytes_AS_STRING(content) + start, stop - start)


cpdef bytes joined(bytes first, bytes second, bytes third):
    cdef bytes whole = PyBytes_FromStringAndSize(NULL, len(first) + len(second) + len(third))
    put(put(put(PyBytes_AS_STRING(whole), first), second), third)
    return whole


cdef inline char *put(char *at, bytes content) noexcept:
    memcpy(at, PyBytes_AS_STRING(content), len(content))
    return at + len(content)


cpdef bytes packed_count(unsigned long long count):
    cdef unsigned char digits[8]
    cdef int place
    for place in range(8):
        digits[place] = <unsigned char>(count >> 8 * (7 - place))
    return PyBytes_FromStringAndSize(<char *>digits, 8)


cpdef unsigned long long count_in(bytes packed) except? 0xFFFF:
    cdef unsigned long long count = 0
    cdef unsigned char digit
    for digit in packed:
        count = count << 8 | digit
    return count


cpdef Py_ssize_t number_at(bytes content, Py_ssize_t at, int width) except -1:
    cdef uint32_t narrow
    cdef int64_t wide = -1
    if width == 4 and 0 <= at <= len(content) - 4:
        memcpy(&narrow, PyBytes_AS_STRING(content) + at, 4)
        return narrow
    if 0 <= at <= len(content) - 8:
        memcpy(&wide, PyBytes_AS_STRING(content) + at, 8)
    if wide < 0:
        raise ValueError("the message is damaged")
    return wide


cpdef utf8_of(str text):
    if len(text) < SHORTEST_VIEW or not PyUnicode_IS_COMPACT_ASCII(text):
        return PyUnicode_AsEncodedString(text, NULL, b"surrogatepass")
    cdef _Ascii lender = _Ascii.__new__(_Ascii)
    lender.text = text
    return memoryview(lender)


cpdef bytes joined_items(bytes opening, list items):
    cdef Py_ssize_t size = len(opening)
    cdef ItemCounts counts
    cdef int64_t length
    cdef tuple item
    cdef bytes head
    cdef list lengths
    for item in items:
        _, _, head, lengths = item
        size += sizeof(counts) + 8 * len(lengths) + len(head)
    cdef bytes whole = PyBytes_FromStringAndSize(NULL, size)
    cdef char *at = put(PyBytes_AS_STRING(whole), opening)
    for item in items:
        counts.giver, counts.receiver, head, lengths = item
        counts.head_length, counts.parts = len(head), len(lengths)
        memcpy(at, &counts, sizeof(counts))
        at += sizeof(counts)
        for length in lengths:
            memcpy(at, &length, 8)
            at += 8
        at = put(at, head)
    return whole


cpdef list items_in(bytes content, Py_ssize_t at):
    cdef ItemCounts counts
    cdef Py_ssize_t part
    cdef list items = []
    while 0 <= at <= len(content) - <Py_ssize_t>sizeof(counts):
        memcpy(&counts, PyBytes_AS_STRING(content) + at, sizeof(counts))
        at += sizeof(counts)
        lengths = [number_at(content, at + 8 * part, 8) for part in range(counts.parts)]
        at += 8 * <Py_ssize_t>counts.parts + counts.head_length
        head = cut(content, at - counts.head_length, at)
        items.append((counts.giver, counts.receiver, head, lengths))
    return items


cpdef bytes with_items(bytes opening, object array, Py_ssize_t most):
    cdef Py_buffer view
    cdef bytes whole = None
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    try:
        if view.len <= most and PyBuffer_IsContiguous(&view, b"C"):
            whole = PyBytes_FromStringAndSize(NULL, len(opening) + view.len)
            memcpy(put(PyBytes_AS_STRING(whole), opening), view.buf, view.len)
    finally:
        PyBuffer_Release(&view)
    return whole


cpdef fill_items(object array, bytes content, Py_ssize_t start):
    if not 0 <= start <= len(content):
        raise ValueError("the message is damaged")
    fill(array, PyBytes_AS_STRING(content) + start, len(content) - start)


cpdef copy_bytes(object target, object source):
    cdef Py_buffer view
    PyObject_GetBuffer(source, &view, PyBUF_SIMPLE)
    try:
        fill(target, view.buf, view.len)
    finally:
        PyBuffer_Release(&view)


cdef fill(object target, const void *source, Py_ssize_t length):
    cdef Py_buffer view
    PyObject_GetBuffer(target, &view, PyBUF_WRITABLE)
    cdef Py_ssize_t wanted = view.len
    if wanted == length:
        memmove(view.buf, source, length)
    PyBuffer_Release(&view)
    if wanted != length:
        raise ValueError(f"{length} bytes came for a buffer of {wanted}")
