# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""The compiled fast path for delimited text. `_scanner.pyi` describes its use.

It assumes nothing. Every line is split and checked, and it stops at the first one that `csv`
might read otherwise or that holds a bad value, which the caller's parser then reads or refuses.
Lines are split a batch at a time and then decoded column by column, which keeps each loop small.
"""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int16_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

cdef extern from *:
    """
    #ifdef __SSE2__
    #include <emmintrin.h>
    #endif
    /* Bit i tells whether text[i] is `byte`, for up to 64 of the `length` bytes. */
    static inline uint64_t places_of(uint8_t byte, const uint8_t *text, Py_ssize_t length) {
        uint64_t bits = 0;
    #ifdef __SSE2__
        if (length >= 64) {
            for (int i = 0; i < 64; i += 16) {
                __m128i part = _mm_loadu_si128((const __m128i *)(text + i));
                bits |= (uint64_t)_mm_movemask_epi8(_mm_cmpeq_epi8(part, _mm_set1_epi8(byte))) << i;
            }
            return bits;
        }
    #endif
        for (int i = 0; i < length && i < 64; i++)
            bits |= (uint64_t)(text[i] == byte) << i;
        return bits;
    }
    """
    uint64_t places_of(uint8_t byte, const uint8_t *text, Py_ssize_t length) noexcept
    int lowest_bit "__builtin_ctzll" (uint64_t bits) noexcept
    const bint PY_LITTLE_ENDIAN

cdef enum:
    LF = 10
    CR = 13
    QUOTE = 34
    ZERO = 48
    MARK_START = 0xEF  # of a byte-order mark
    LONGEST_LINE = 1 << 16  # below csv's limit for a cell
    MOST_DIGITS = 15
    BATCH = 64
    SLOT_BITS = 11
    SLOTS = 1 << SLOT_BITS

# A column has few spellings, so each one's meaning is asked for once and remembered.
cdef struct Field:
    Py_ssize_t position
    # Most cells have up to two bytes. By length and the two bytes at the start: code + 1, or 0.
    uint8_t tiny[3][1 << 16]
    # A hash table for the others. A key is up to seven bytes and a bit that marks their end.
    uint64_t keys[SLOTS]
    int16_t codes[SLOTS]
    Py_ssize_t filled

cdef struct Cell:
    const uint8_t *text
    Py_ssize_t length


@cython.final
cdef class Scanner:
    cdef uint8_t delimiter
    cdef Py_ssize_t width, shortest, number_position
    cdef list meanings
    cdef Field *fields
    # Of the batch. A line has width + 1 edges, and its cell i lies between edges i and i + 1.
    cdef const uint8_t **edges
    cdef const uint8_t *end  # of the text
    cdef bint has_quotes

    def __cinit__(self, str delimiter, Py_ssize_t width, fields, number_position=None, shortest=0):
        columns = range(width)
        self.delimiter = ord(delimiter)
        self.width = width
        self.shortest = shortest
        self.number_position = -1 if number_position is None else columns.index(number_position)
        self.meanings = [meaning for _, meaning in fields]
        self.fields = <Field *>PyMem_Calloc(len(fields), sizeof(Field))
        # A line's count of cells is checked only after every 64 bytes.
        self.edges = <const uint8_t **>PyMem_Calloc(BATCH * (width + 1) + 64, sizeof(void *))
        if not self.fields or not self.edges:
            raise MemoryError
        for index, (position, _) in enumerate(fields):
            self.fields[index].position = columns.index(position)

    def __dealloc__(self):
        PyMem_Free(self.fields)
        PyMem_Free(self.edges)

    def read(self, bytes text not None, size_t start, int16_t[:, ::1] codes, uint64_t[::1] numbers):
        cdef const uint8_t *first = text
        cdef const uint8_t *at = self.begin(text, start)
        cdef const uint8_t *last = at
        cdef Py_ssize_t room = min(codes.shape[1], numbers.shape[0])
        cdef Py_ssize_t rows = 0, lines = BATCH, field
        if codes.shape[0] != len(self.meanings):
            raise ValueError("there must be a row of codes for each field")
        while lines == BATCH:
            lines = self.split_batch(at, min(room - rows, BATCH))
            for field in range(codes.shape[0]):
                lines = self.decode(field, lines, &codes[field, rows])
            if self.number_position >= 0:
                lines = self.read_numbers(lines, &numbers[rows])
            if lines:
                last, at = self.edges[(lines - 1) * (self.width + 1)] + 1, self.after(lines)
            rows += lines
        return rows, last - first, at - first

    def count(self, bytes text not None, uint64_t[::1] counts):
        cdef const uint8_t *first = text
        cdef const uint8_t *at = self.begin(text, 0)
        cdef Py_ssize_t lines = BATCH, line
        cdef int16_t codes[BATCH]
        if len(self.meanings) != 1:
            raise ValueError("only one field can be counted")
        while lines == BATCH:
            lines = self.decode(0, self.split_batch(at, BATCH), codes)
            for line in range(lines):
                if codes[line] >= counts.shape[0]:
                    raise ValueError("there must be a count for each code")
                counts[codes[line]] += 1
            if lines:
                at = self.after(lines)
        return at - first

    cdef const uint8_t *begin(self, bytes text, size_t start) noexcept:
        cdef const uint8_t *first = text
        self.end = first + len(text)
        return skip_line_ends(first + min(start, <size_t>len(text)), self.end)

    cdef const uint8_t *after(self, Py_ssize_t lines) noexcept:
        return skip_line_ends(self.edges[lines * (self.width + 1) - 1], self.end)

    cdef Py_ssize_t split_batch(self, const uint8_t *at, Py_ssize_t most) noexcept:
        cdef Py_ssize_t lines = 0
        self.has_quotes = False
        while lines < most and self.split(at, self.edges + lines * (self.width + 1)):
            lines += 1
            at = self.after(lines)
        return lines

    cdef inline bint split(self, const uint8_t *start, const uint8_t **edges) noexcept:
        """Find a line's edges. Return whether it is whole, plain and of the right width."""
        cdef const uint8_t *at = start
        cdef Py_ssize_t cells = 1, left
        cdef uint64_t ends, in_line, delimiters, quotes, inside, closing
        # What the 64 bytes before ended in: a quoted cell, a delimiter, a closing quote.
        cdef uint64_t was_inside = 0, was_delimiter = 1, was_closing = 0
        cdef bint quoted = False
        while True:
            left = self.end - at
            if left <= 0 or cells > self.width or at - start > LONGEST_LINE:
                return False
            ends = places_of(LF, at, left) | places_of(CR, at, left)
            in_line = ~ends & (ends - 1)
            delimiters = places_of(self.delimiter, at, left) & in_line
            quotes = places_of(QUOTE, at, left) & in_line
            if quotes or quoted:
                quoted = True
                inside = odd_so_far(quotes) ^ -was_inside
                closing = quotes & ~inside
                delimiters &= ~inside
                # A quote may only open a cell or close it.
                if quotes & inside & ~(delimiters << 1 | was_delimiter):
                    return False
                if (closing << 1 | was_closing) & ~(delimiters | ends):
                    return False
                was_inside, was_closing = inside >> 63, closing >> 63
            was_delimiter = delimiters >> 63
            while delimiters:
                edges[cells] = at + <unsigned>lowest_bit(delimiters)
                cells += 1
                delimiters &= delimiters - 1
            if ends:
                break
            at += 64
        at += lowest_bit(ends)
        if cells != self.width or was_inside or start[0] == MARK_START:
            return False
        edges[0], edges[cells] = start - 1, at
        self.has_quotes |= quoted
        return not self.shortest or at - start >= self.shortest + 2 * cells * quoted

    cdef Py_ssize_t decode(self, Py_ssize_t index, Py_ssize_t lines, int16_t *codes) except -1:
        """Return how many of the batch's lines come before the field's first bad value."""
        cdef Field *field = &self.fields[index]
        cdef const uint8_t **edges = self.edges + field.position
        cdef Py_ssize_t line = 0, step = self.width + 1
        while True:
            # With a constant, the compiler makes a loop for each case.
            if self.has_quotes:
                line = recall(field, edges, step, line, lines, self.end, True, codes)
            else:
                line = recall(field, edges, step, line, lines, self.end, False, codes)
            if line == lines:
                return line
            codes[line] = self.learn(index, cell_at(edges + line * step, self.has_quotes))
            if codes[line] < 0:
                return line
            line += 1

    cdef int16_t learn(self, Py_ssize_t index, Cell cell) except? -2:
        cdef Field *field = &self.fields[index]
        cdef int16_t code = self.meanings[index](cell.text[: cell.length])
        cdef uint64_t key = key_of(cell, self.end)
        if 0 <= code < 255 and cell.length <= 2:
            field.tiny[cell.length][two_bytes(cell)] = code + 1
        elif code >= 0 and key:
            if field.filled == SLOTS // 2:
                memset(field.keys, 0, sizeof(field.keys))
                field.filled = 0
            field.codes[slot_for(field, key)] = code
            field.keys[slot_for(field, key)] = key
            field.filled += 1
        return code

    cdef Py_ssize_t read_numbers(self, Py_ssize_t lines, uint64_t *numbers) noexcept:
        cdef const uint8_t **edges = self.edges + self.number_position
        cdef Py_ssize_t line, step = self.width + 1
        for line in range(lines):
            if not read_number(cell_at(edges + line * step, self.has_quotes), &numbers[line]):
                return line
        return lines


cdef inline const uint8_t *skip_line_ends(const uint8_t *at, const uint8_t *end) noexcept:
    while at < end and (at[0] == LF or at[0] == CR):
        at += 1
    return at


cdef inline uint64_t odd_so_far(uint64_t bits) noexcept:
    """Set each bit that has an odd number of set bits at or below it."""
    cdef int step
    for step in range(6):
        bits ^= bits << (1 << step)
    return bits


cdef inline Cell cell_at(const uint8_t **edges, bint has_quotes) noexcept:
    cdef bint quoted = has_quotes and edges[0][1] == QUOTE
    return Cell(edges[0] + 1 + quoted, edges[1] - edges[0] - 1 - 2 * quoted)


cdef inline Py_ssize_t recall(
    const Field *field,
    const uint8_t **edges,
    Py_ssize_t step,
    Py_ssize_t line,
    Py_ssize_t lines,
    const uint8_t *end,
    bint has_quotes,
    int16_t *codes,
) noexcept:
    """Fill in the codes from `line` on, and return the first line whose spelling is new."""
    cdef Cell cell
    cdef uint64_t key
    cdef size_t slot
    while line < lines:
        cell = cell_at(edges + line * step, has_quotes)
        if cell.length <= 2 and field.tiny[cell.length][two_bytes(cell)]:
            codes[line] = field.tiny[cell.length][two_bytes(cell)] - 1
        else:
            key = key_of(cell, end)
            slot = slot_for(field, key)
            if not key or not field.keys[slot]:
                break
            codes[line] = field.codes[slot]
        line += 1
    return line


cdef inline uint16_t two_bytes(Cell cell) noexcept:
    # Even an empty cell has two after its start: a line end, and the NUL that ends all bytes.
    cdef uint16_t pair
    memcpy(&pair, cell.text, 2)
    return pair


cdef inline uint64_t key_of(Cell cell, const uint8_t *end) noexcept:
    """Return 0 for a cell that has no key."""
    cdef uint64_t word, end_mark
    if cell.length > 7 or end - cell.text < 8 or not PY_LITTLE_ENDIAN:
        return 0
    memcpy(&word, cell.text, 8)
    end_mark = 1ULL << 8 * cell.length
    return word & (end_mark - 1) | end_mark


cdef inline size_t slot_for(const Field *field, uint64_t key) noexcept:
    """Return the slot that has the key, or else the empty one in which it belongs."""
    # The top bits of this product depend on every byte of the key.
    cdef size_t slot = key * 0x9E3779B97F4A7C15ULL >> (64 - SLOT_BITS)
    while field.keys[slot] != key and field.keys[slot]:
        slot = (slot + 1) % SLOTS
    return slot


cdef inline bint read_number(Cell cell, uint64_t *number) noexcept:
    """Read digits, perhaps with spaces round them or the `.0` that pandas adds."""
    cdef const uint8_t *at = cell.text
    cdef const uint8_t *stop = at + cell.length
    cdef uint64_t value = 0
    cdef uint8_t digit
    while at < stop and at[0] == c" ":
        at += 1
    while at < stop and (stop - 1)[0] == c" ":
        stop -= 1
    if stop - at > 2 and (stop - 2)[0] == c"." and (stop - 1)[0] == ZERO:
        stop -= 2
    if not 0 < stop - at <= MOST_DIGITS:
        return False
    while at < stop:
        digit = at[0] - ZERO
        if digit > 9:
            return False
        value = 10 * value + digit
        at += 1
    number[0] = value
    return True
