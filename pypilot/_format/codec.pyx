"""The compiled twin of `codec.py`. `layout.py` describes the bytes."""

cimport cython
from cpython.buffer cimport (
    PyBUF_STRIDES,
    PyBUF_WRITABLE,
    PyBuffer_IsContiguous,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from cpython.unicode cimport PyUnicode_AsEncodedString, PyUnicode_DATA, PyUnicode_DecodeUTF8
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

from pypilot._format.tensors cimport pickled_with

import struct
from pickle import loads

from pypilot._format import layout
from pypilot._format.fields import Misfit, Uncopied, unpicklable
from pypilot._format.raw_bytes import utf8_of


cdef extern from "Python.h":
    bint PyUnicode_IS_COMPACT_ASCII(object text)


cdef Py_ssize_t SMALL_LIMIT = layout.SMALL_LIMIT
cdef Py_ssize_t COUNTS_SIZE = layout.COUNTS.size
cdef dict FORMS = {
    **dict.fromkeys("hiq", SIGNED),
    **dict.fromkeys("BHIQ", UNSIGNED),
    "d": DOUBLE,
    "truth": TRUTH,
    "text": TEXT,
    "object": OBJECT,
    "flat": FLAT,
    "shaped": SHAPED,
}
cdef object _loads = loads, _Uncopied = Uncopied, spare_buffers = None
# These are set once a format has an array, which has loaded NumPy.
cdef object ndarray = None, empty = None, BYTE = None


cdef enum:
    DRAFT_SIZE = 6 * 1024


# The table and the parts of a small message, as far as they are written.
cdef struct Draft:
    char *table
    char *next_length
    char *parts
    char *next_part
    char *end
    int64_t size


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
        global ndarray, empty, BYTE
        cdef Slot *slot
        self.fields = tuple(fields)
        self.count = len(self.fields)
        self.note = note
        self._key = "".join([field.canonical for field in self.fields]).encode() + b"\0"
        self._packed_note = note.pack()
        self._expected = tuple([getattr(field, "dtype", field.own_class) for field in self.fields])
        self._slots = <Slot *>PyMem_Calloc(self.count, sizeof(Slot))
        if self._slots == NULL:
            raise MemoryError

        for index, field in enumerate(self.fields):
            slot = &self._slots[<Py_ssize_t>index]
            slot.form = FORMS.get(field.form, OTHER)
            slot.part_count = field.part_count
            self._part_count += slot.part_count
            if SIGNED <= slot.form <= DOUBLE:
                slot.width = struct.calcsize(f"={field.form}")
            elif slot.form >= FLAT:
                from numpy import dtype, empty, ndarray

                BYTE = dtype("u1")
                slot.is_alone = self.count == 1
                slot.width = field.dtype.itemsize
                # No array has -1 items, and a larger count could overflow as a size.
                slot.items = field.count if 0 < (field.count or 0) < 2**48 else -1

    def __dealloc__(self):
        PyMem_Free(self._slots)

    cpdef tuple encode(self, tuple values):
        """Values go straight into a draft. From the first that cannot, the fields take over."""
        cdef char content[DRAFT_SIZE]
        cdef Draft draft
        cdef Slot *slot
        cdef Py_ssize_t index, table_at = len(self._key) + COUNTS_SIZE
        cdef Py_ssize_t parts_at = table_at + 8 * self._part_count
        cdef Py_ssize_t note_at = DRAFT_SIZE - len(self._packed_note)
        cdef uint32_t count = self._part_count
        if parts_at > note_at:
            return self._encode_the_rest(values, 0, [], 0)
        draft.table = draft.next_length = content + table_at
        draft.parts = draft.next_part = content + parts_at
        draft.end, draft.size = content + note_at, 0

        for index in range(self.count):
            slot, value, expected = &self._slots[index], values[index], self._expected[index]
            if slot.form == OBJECT and (expected is None or type(value) is expected):
                try:
                    left_over = add_object(&draft, value)
                except Misfit as problem:
                    raise self.fields[index].misfit(problem, values, index) from problem.__cause__
                if left_over is not None:
                    size = draft.size + sum(map(len, left_over[1:]))
                    parts = parts_of(&draft) + left_over
                    return self._encode_the_rest(values, index + 1, parts, size)
            elif slot.form == TEXT and type(value) is str:
                part = add_text(&draft, value)
                if part is not None:
                    size, parts = draft.size + len(part), [*parts_of(&draft), part]
                    return self._encode_the_rest(values, index + 1, parts, size)
            elif not add_value(&draft, slot, value, expected):
                return self._encode_the_rest(values, index, parts_of(&draft), draft.size)

        put(put(put(content, <char *>self._key, len(self._key)), &draft.size, 8), &count, 4)
        draft.end = put(draft.next_part, <char *>self._packed_note, len(self._packed_note))
        separate = [values[0].ravel().view(BYTE)] if draft.size > SMALL_LIMIT else ()
        return content[: draft.end - content], separate, draft.size

    cdef tuple _encode_the_rest(self, tuple values, Py_ssize_t first, list parts, object size):
        for index in range(first, self.count):
            try:
                size += self.fields[index].encode(values[index], parts)
            except Misfit as problem:
                raise self.fields[index].misfit(problem, values, index) from problem.__cause__
        return layout.join(self._key, parts, size, self._packed_note)

    cpdef bint accepts(self, bytes content) except -1:
        cdef Py_ssize_t length = len(self._key)
        return len(content) >= length and not memcmp(<char *>content, <char *>self._key, length)

    cpdef Py_ssize_t size_of(self, bytes content) except? -1:
        cdef uint64_t size
        require(len(content) >= len(self._key) + COUNTS_SIZE)
        memcpy(&size, <char *>content + len(self._key), 8)
        return size

    cpdef bint is_plain_out(self, object out) except -1:
        cdef Py_buffer view
        if not (self._slots[0].is_alone and type(out) is ndarray and out.dtype is self._expected[0]):
            return False
        PyObject_GetBuffer(out, &view, PyBUF_STRIDES)
        cdef bint is_plain = not view.readonly and PyBuffer_IsContiguous(&view, b"C")
        PyBuffer_Release(&view)
        return is_plain

    cpdef list fill(self, bytes content, object out):
        cdef Py_buffer view
        cdef Py_ssize_t axis, table_at = len(self._key) + COUNTS_SIZE
        cdef Py_ssize_t at = table_at + 8 * self._part_count
        cdef char *start = content
        require(at <= len(content))
        PyObject_GetBuffer(out, &view, PyBUF_STRIDES | PyBUF_WRITABLE)
        try:
            if not PyBuffer_IsContiguous(&view, b"C") or word_at(start + at - 8) != view.len:
                return None
            if self._slots[0].form == SHAPED:
                if word_at(start + table_at) != 8 * view.ndim:
                    return None
                require(at + 8 * view.ndim <= len(content))
                for axis in range(view.ndim):
                    # A side that carries an order is negative.
                    if word_at(start + at) != view.shape[axis]:
                        return None
                    at += 8
            elif view.ndim != 1:
                return None
            if view.len > SMALL_LIMIT:
                return [out.ravel().view(BYTE)]
            require(at + view.len <= len(content))
            memcpy(view.buf, start + at, view.len)
            return []
        finally:
            PyBuffer_Release(&view)

    cpdef object decode(self, bytes content, object separate):
        cdef bint is_apart = bool(separate)
        if is_apart and not (self._slots[0].is_alone and type(separate[0]) is ndarray):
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
            for part in range(self._slots[index].part_count - is_apart):
                memcpy(&length, table, 8)
                require(length <= <uint64_t>left)
                parts[part], lengths[part] = at, length
                table, count, at, left = table + 8, count - 1, at + length, left - length
            if is_apart and self._slots[0].form == SHAPED and has_order(parts[0], lengths[0]):
                return self.fields[0].decode(iter((parts[0][: lengths[0]], separate[0])))
            if is_apart:
                value = separate[0].view(self._expected[0])
                is_flat = self._slots[0].form == FLAT or lengths[0] == 8
                return value if is_flat else value.reshape(shape_at(parts[0], lengths[0]))
            value = self._decode_field(index, parts, lengths)
            if values is None:
                return value
            Py_INCREF(value)
            PyTuple_SET_ITEM(values, index, value)
        return values

    cdef object _decode_field(self, Py_ssize_t index, const char **parts, Py_ssize_t *lengths):
        cdef Slot *slot = &self._slots[index]
        cdef Py_ssize_t part
        if SIGNED <= slot.form <= DOUBLE and lengths[0] == slot.width:
            return number_at(slot, parts[0])
        if slot.form == TRUTH and lengths[0] == 1:
            return parts[0][0] != 0
        if slot.form == TEXT:
            return PyUnicode_DecodeUTF8(parts[0], lengths[0], b"surrogatepass")
        if slot.form == OBJECT:
            return _loads(parts[1][: lengths[1]])
        if slot.form == FLAT:
            return array_of(lengths[0] // slot.width, self._expected[index], parts[0], lengths[0])
        if slot.form == SHAPED and not has_order(parts[0], lengths[0]):
            shape = shape_at(parts[0], lengths[0])
            return array_of(shape, self._expected[index], parts[1], lengths[1])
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


cdef bint add_value(Draft *draft, Slot *slot, object value, object dtype) except -1:
    """Add a value that needs no conversion and has room, or else return false."""
    cdef Number number
    if SIGNED <= slot.form <= DOUBLE:
        return put_number(slot, value, <char *>&number) and add_data(draft, &number, slot.width)
    if slot.form == TRUTH and type(value) is bool:
        number.u8 = value is True
        return add_data(draft, &number, 1)
    if slot.form >= FLAT and type(value) is ndarray and value.dtype is dtype:
        return add_array(draft, slot, value)
    return False


cdef object add_text(Draft *draft, str value):
    """Return the text's part if it has no room."""
    cdef bytes encoded
    if not PyUnicode_IS_COMPACT_ASCII(value):
        encoded = PyUnicode_AsEncodedString(value, NULL, b"surrogatepass")
        return None if add_data(draft, <char *>encoded, len(encoded)) else encoded
    return None if add_data(draft, PyUnicode_DATA(value), len(value)) else utf8_of(value)


cdef list add_object(Draft *draft, object value):
    """Return the object's parts if they have no room, since it must not be pickled twice."""
    global spare_buffers
    cdef bytes pickled
    # It is taken while in use, since pickling may run code that writes a message.
    buffers, spare_buffers = _Uncopied() if spare_buffers is None else spare_buffers, None
    try:
        pickled = pickled_with(value, buffers)
    except Exception as problem:
        raise unpicklable(value, problem) from problem
    if len(buffers):
        return [len(buffers).to_bytes(2), pickled, *buffers]
    spare_buffers = buffers
    if not has_room(draft, len(pickled), 0):
        return [b"", pickled]
    add_part(draft, <char *>pickled, 0)
    add_data(draft, <char *>pickled, len(pickled))
    return None


cdef bint add_array(Draft *draft, Slot *slot, object array) except -1:
    """Of a large array that is the whole message, only the shape and the length are added."""
    cdef Py_buffer view
    cdef uint64_t shape[64]
    cdef int axis
    cdef bint is_apart
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    try:
        is_apart = slot.is_alone and view.len > SMALL_LIMIT
        if not has_room(draft, 0 if is_apart else view.len, 8 * view.ndim):
            return False
        if not PyBuffer_IsContiguous(&view, b"C"):
            return False
        if view.ndim > 64 or (slot.form == FLAT and view.len != slot.items * slot.width):
            return False
        if slot.form == SHAPED:
            for axis in range(view.ndim):
                shape[axis] = view.shape[axis]
            add_part(draft, shape, 8 * view.ndim)
        if not is_apart:
            return add_data(draft, view.buf, view.len)
        draft.size = view.len
        draft.next_length = put(draft.next_length, &draft.size, 8)
        return True
    finally:
        PyBuffer_Release(&view)


cdef inline bint has_room(Draft *draft, Py_ssize_t data, Py_ssize_t other) noexcept:
    return data <= SMALL_LIMIT - draft.size and data + other <= draft.end - draft.next_part


cdef inline bint add_data(Draft *draft, const void *source, Py_ssize_t length) noexcept:
    if not has_room(draft, length, 0):
        return False
    add_part(draft, source, length)
    draft.size += length
    return True


cdef inline void add_part(Draft *draft, const void *source, uint64_t length) noexcept:
    draft.next_length = put(draft.next_length, &length, 8)
    draft.next_part = put(draft.next_part, source, length)


cdef list parts_of(Draft *draft):
    cdef uint64_t length
    cdef char *at = draft.parts
    cdef Py_ssize_t index
    parts = []
    for index in range((draft.next_length - draft.table) // 8):
        memcpy(&length, draft.table + 8 * index, 8)
        parts.append(at[:length])
        at += length
    return parts


cdef inline int64_t word_at(const char *at) noexcept:
    cdef int64_t word
    memcpy(&word, at, 8)
    return word


cdef inline bint has_order(const char *shape, Py_ssize_t length) noexcept:
    return length > 8 and word_at(shape) < 0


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


cdef inline char *put(char *at, const void *source, Py_ssize_t length) noexcept:
    memcpy(at, source, length)
    return at + length
