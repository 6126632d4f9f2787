"""The compiled twin of `codec.py`. `layout.py` describes the bytes."""

cimport cython
from cpython.buffer cimport (
    PyBUF_STRIDES,
    PyBUF_WRITABLE,
    PyBuffer_IsContiguous,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from cpython.unicode cimport PyUnicode_AsEncodedString, PyUnicode_DecodeUTF8
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

import struct
from pickle import dumps, loads

from pypilot._format import layout
from pypilot._format.fields import Misfit, Uncopied, unpicklable

cdef Py_ssize_t SMALL_LIMIT = layout.SMALL_LIMIT
cdef Py_ssize_t LONGEST_CONTENT = layout.LONGEST_CONTENT
cdef Py_ssize_t COUNTS_SIZE = layout.COUNTS.size
cdef dict FORMS = {
    **dict.fromkeys("hiq", SIGNED),
    **dict.fromkeys("BHIQ", UNSIGNED),
    "d": DOUBLE,
    "text": TEXT,
    "object": OBJECT,
    "flat": FLAT,
    "shaped": SHAPED,
}
cdef object _dumps = dumps, _loads = loads, _Uncopied = Uncopied
# These are set once a format has an array, which has loaded NumPy.
cdef object ndarray = None, empty = None


cdef union Number:
    uint8_t u8
    int16_t i16
    uint16_t u16
    int32_t i32
    uint32_t u32
    int64_t i64
    uint64_t u64
    double real


@cython.final
cdef class Codec:
    def __cinit__(self, fields, note):
        global ndarray, empty
        cdef Slot *slot
        self.fields = tuple(fields)
        self.count = len(self.fields)
        self.note = note
        self._key = "".join([field.canonical for field in self.fields]).encode() + b"\0"
        self._packed_note = note.pack()
        self._dtypes = tuple([getattr(field, "dtype", None) for field in self.fields])
        self._slots = <Slot *>PyMem_Calloc(self.count, sizeof(Slot))
        if self._slots == NULL:
            raise MemoryError

        zeros = []
        for index, field in enumerate(self.fields):
            slot = &self._slots[<Py_ssize_t>index]
            slot.form = FORMS.get(field.form, OTHER)
            slot.part_count = field.part_count
            if SIGNED <= slot.form <= DOUBLE:
                slot.width = struct.calcsize(f"={field.form}")
                zeros.append(bytes(slot.width))
            elif slot.form >= FLAT:
                from numpy import empty, ndarray

                slot.width = field.dtype.itemsize
                slot.items = min(field.count or 0, SMALL_LIMIT + 1)

        # Numbers alone always lie in the same places, so they are written into a copy of a blank.
        size = sum(map(len, zeros))
        if len(zeros) == self.count and size <= SMALL_LIMIT:
            self._blank = layout.join(self._key, zeros, size, self._packed_note)[0]
            self._numbers_at = len(self._blank) - len(self._packed_note) - size
            self._numbers_size = size

    def __dealloc__(self):
        PyMem_Free(self._slots)

    cpdef tuple encode(self, tuple values):
        cdef Py_ssize_t index, size = 0
        cdef bytes content
        if self._blank is not None and (content := self._fill_blank(values)) is not None:
            return content, (), self._numbers_size
        cdef list parts = []
        for index in range(self.count):
            try:
                size += self._add_parts(index, values[index], parts)
            except Misfit as problem:
                raise self.fields[index].error(problem) from problem.__cause__
        return join(self._key, parts, size, self._packed_note)

    cdef bytes _fill_blank(self, tuple values):
        cdef Py_ssize_t index
        cdef bytes content = PyBytes_FromStringAndSize(self._blank, len(self._blank))
        cdef char *at = PyBytes_AS_STRING(content) + self._numbers_at
        for index in range(self.count):
            if not put_number(&self._slots[index], values[index], at):
                return None
            at += self._slots[index].width
        return content

    cdef Py_ssize_t _add_parts(self, Py_ssize_t index, object value, list parts) except -1:
        cdef Slot *slot = &self._slots[index]
        cdef Number number
        cdef Py_ssize_t size
        cdef bytes part
        if SIGNED <= slot.form <= DOUBLE and put_number(slot, value, <char *>&number):
            parts.append(PyBytes_FromStringAndSize(<char *>&number, slot.width))
            return slot.width
        if slot.form == TEXT and type(value) is str:
            part = PyUnicode_AsEncodedString(value, NULL, b"surrogatepass")
            parts.append(part)
            return len(part)
        if slot.form == OBJECT:
            return add_object(value, parts)
        if slot.form >= FLAT and type(value) is ndarray and value.dtype is self._dtypes[index]:
            size = add_small_array(slot, value, parts)
            if size >= 0:
                return size
        return self.fields[index].encode(value, parts)

    cpdef bint accepts(self, bytes content) except -1:
        cdef Py_ssize_t length = len(self._key)
        return len(content) >= length and not memcmp(<char *>content, <char *>self._key, length)

    cpdef object decode(self, bytes content, object separate):
        if separate:
            remaining = iter(layout.split(content, separate))
            decoded = [field.decode(remaining) for field in self.fields]
            return decoded[0] if self.count == 1 else tuple(decoded)

        cdef Py_ssize_t index, part, left = len(content) - len(self._key) - COUNTS_SIZE
        cdef uint32_t count
        cdef uint64_t length
        require(left >= 0)
        cdef const char *table = <char *>content + len(self._key) + COUNTS_SIZE
        memcpy(&count, table - sizeof(count), sizeof(count))
        require(count <= left // 8)
        cdef const char *at = table + 8 * <Py_ssize_t>count
        left -= at - table

        cdef const char *parts[2]
        cdef Py_ssize_t lengths[2]
        cdef tuple values = PyTuple_New(self.count) if self.count != 1 else None
        for index in range(self.count):
            require(self._slots[index].part_count <= min(count, 2))
            for part in range(self._slots[index].part_count):
                memcpy(&length, table, 8)
                require(length <= <uint64_t>left)
                parts[part], lengths[part] = at, length
                table, count, at, left = table + 8, count - 1, at + length, left - length
            value = self._decode_field(index, parts, lengths)
            if values is None:
                return value
            Py_INCREF(value)
            PyTuple_SET_ITEM(values, index, value)
        return values

    cdef object _decode_field(self, Py_ssize_t index, const char **parts, Py_ssize_t *lengths):
        cdef Slot *slot = &self._slots[index]
        cdef Py_ssize_t part
        if SIGNED <= slot.form <= DOUBLE:
            require(lengths[0] == slot.width)
            return number_at(slot, parts[0])
        if slot.form == TEXT:
            return PyUnicode_DecodeUTF8(parts[0], lengths[0], b"surrogatepass")
        if slot.form == OBJECT:
            return _loads(parts[1][: lengths[1]])
        if slot.form == FLAT:
            return array_of(lengths[0] // slot.width, self._dtypes[index], parts[0], lengths[0])
        if slot.form == SHAPED:
            shape = shape_at(parts[0], lengths[0])
            return array_of(shape, self._dtypes[index], parts[1], lengths[1])
        enclosed = [parts[part][: lengths[part]] for part in range(slot.part_count)]
        return self.fields[index].decode(iter(enclosed))


cdef inline int require(bint condition) except -1:
    if not condition:
        raise ValueError("the message is damaged")
    return 0


cdef bint put_number(Slot *slot, object value, char *at) except -1:
    """Write a number that needs no conversion, or else return false."""
    cdef Number number
    cdef int overflow
    cdef long long whole
    if slot.form == DOUBLE:
        if type(value) is not float:
            return False
        number.real = value
    else:
        if type(value) is not int:
            return False
        whole = PyLong_AsLongLongAndOverflow(value, &overflow)
        if slot.width == 1:
            number.u8 = <uint8_t>whole
        elif slot.width == 2:
            number.u16 = <uint16_t>whole
        elif slot.width == 4:
            number.u32 = <uint32_t>whole
        else:
            number.i64 = whole
        if overflow or (slot.form == UNSIGNED and whole < 0) or widened(slot, number) != whole:
            return False
    memcpy(at, &number, slot.width)
    return True


cdef inline long long widened(Slot *slot, Number number) noexcept:
    if slot.width == 8:
        return number.i64
    if slot.form == SIGNED:
        return number.i16 if slot.width == 2 else number.i32
    return number.u8 if slot.width == 1 else number.u16 if slot.width == 2 else number.u32


cdef object number_at(Slot *slot, const char *at):
    cdef Number number
    number.u64 = 0
    memcpy(&number, at, slot.width)
    if slot.form == DOUBLE:
        return number.real
    if slot.form == UNSIGNED and slot.width == 8:
        return number.u64
    return widened(slot, number)


cdef Py_ssize_t add_object(object value, list parts) except -1:
    buffers = _Uncopied()
    cdef bytes pickled
    try:
        pickled = _dumps(value, 5, buffer_callback=buffers)
    except Exception as problem:
        raise unpicklable(value, problem) from problem
    parts.append(len(buffers).to_bytes(2) if buffers else b"")
    parts.append(pickled)
    if not buffers:
        return len(pickled)
    parts.extend(buffers)
    return len(pickled) + sum(map(len, buffers))


cdef Py_ssize_t add_small_array(Slot *slot, object array, list parts) except -2:
    """Copy an array that has the term's dtype. Return -1 if it is not small and in order."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    try:
        if view.len > SMALL_LIMIT or not PyBuffer_IsContiguous(&view, b"C"):
            return -1
        if slot.form == FLAT and view.len != slot.items * slot.width:
            return -1
        if slot.form == SHAPED:
            parts.append(shape_bytes(view.shape, view.ndim))
        parts.append(PyBytes_FromStringAndSize(<char *>view.buf, view.len))
        return view.len
    finally:
        PyBuffer_Release(&view)


cdef bytes shape_bytes(Py_ssize_t *shape, int dimensions):
    cdef bytes packed = PyBytes_FromStringAndSize(NULL, 8 * dimensions)
    cdef uint64_t length
    cdef int axis
    for axis in range(dimensions):
        length = shape[axis]
        memcpy(PyBytes_AS_STRING(packed) + 8 * axis, &length, 8)
    return packed


cdef object shape_at(const char *at, Py_ssize_t length):
    cdef uint64_t side
    if length == 8:
        memcpy(&side, at, 8)
        return side
    return struct.unpack(f"={length // 8}Q", at[:length])


cdef object array_of(object shape, object dtype, const char *items, Py_ssize_t length):
    cdef Py_buffer view
    array = empty(shape, dtype)
    PyObject_GetBuffer(array, &view, PyBUF_WRITABLE)
    try:
        require(view.len == length)
        memcpy(view.buf, items, length)
    finally:
        PyBuffer_Release(&view)
    return array


cdef tuple join(bytes key, list parts, Py_ssize_t size, bytes note):
    cdef uint64_t length, total = size
    cdef uint32_t count = len(parts)
    cdef Py_ssize_t enclosed = 0
    for part in parts:
        if type(part) is not bytes:
            return layout.join(key, parts, size, note)
        enclosed += len(<bytes>part)
    enclosed += len(key) + COUNTS_SIZE + 8 * len(parts) + len(note)
    if size > SMALL_LIMIT or enclosed > LONGEST_CONTENT:
        return layout.join(key, parts, size, note)

    cdef bytes content = PyBytes_FromStringAndSize(NULL, enclosed)
    cdef char *at = put(PyBytes_AS_STRING(content), <char *>key, len(key))
    at = put(put(at, &total, 8), &count, 4)
    for part in parts:
        length = len(<bytes>part)
        at = put(at, &length, 8)
    for part in parts:
        at = put(at, PyBytes_AS_STRING(part), len(<bytes>part))
    put(at, <char *>note, len(note))
    return content, (), size


cdef inline char *put(char *at, const void *source, Py_ssize_t length) noexcept:
    memcpy(at, source, length)
    return at + length
