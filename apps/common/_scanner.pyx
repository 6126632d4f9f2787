# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""The compiled fast path for delimited text. `_scanner.pyi` describes its use.

It assumes nothing. Every line is split and checked, and it stops at the first one that `csv`
might read otherwise or that holds a bad value, which the caller's parser then reads or refuses.
A batch of lines is split 64 bytes at a time, with a bit for each byte in a mask. It is then decoded
column by column, which keeps each loop small. If its lines all have their cells in the same places,
as in bang's original layout, a column is read at even steps.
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
    /* Bit i of each mask tells what text[i] is, for up to 64 of the `length` bytes. */
    typedef struct { uint64_t ends, separators, quotes; } Masks;
    static inline Masks classify(const uint8_t *text, Py_ssize_t length, uint8_t delimiter) {
        Masks masks = {0, 0, 0};
    #ifdef __SSE2__
        if (length >= 64) {
            #pragma GCC unroll 4
            for (int i = 0; i < 64; i += 16) {
                __v16qi part = (__v16qi)_mm_loadu_si128((const __m128i *)(text + i));
                __m128i ends = (__m128i)((part == '\\n') | (part == '\\r'));
                __m128i separators = ends | (__m128i)(part == (char)delimiter);
                masks.ends |= (uint64_t)_mm_movemask_epi8(ends) << i;
                masks.separators |= (uint64_t)_mm_movemask_epi8(separators) << i;
                masks.quotes |= (uint64_t)_mm_movemask_epi8((__m128i)(part == '"')) << i;
            }
            return masks;
        }
    #endif
        for (int i = 0; i < length && i < 64; i++) {
            uint64_t end = text[i] == '\\n' || text[i] == '\\r';
            masks.ends |= end << i;
            masks.separators |= (end | (text[i] == delimiter)) << i;
            masks.quotes |= (uint64_t)(text[i] == '"') << i;
        }
        return masks;
    }

    typedef uint16_t Eight __attribute__((vector_size(16)));
    /* The table has these subtracted. With eight equal bases, gcc would copy one out each time. */
    static const Eight LANES = {0, 1, 2, 3, 4, 5, 6, 7};
    static Eight set_bits[256];
    static uint8_t set_count[256];
    static void tabulate_bits(void) {
        for (int byte = 0; byte < 256; byte++) {
            int count = 0;
            for (int bit = 0; bit < 8; bit++)
                if (byte >> bit & 1) set_bits[byte][count++] = bit;
            set_bits[byte] -= LANES;
            set_count[byte] = count;
        }
    }
    /* Append `base` + i for each set bit i, and perhaps spoil the eight items after them.
       A loop over the bits would take twice as long, as its end cannot be predicted. */
    static inline uint16_t *list_bits(uint16_t *out, uint64_t bits, uint16_t base) {
        Eight bases = LANES + base;
        #pragma GCC unroll 8
        for (int i = 0; i < 8; i++, bits >>= 8, bases += 8) {
            Eight places = set_bits[bits & 255] + bases;
            memcpy(out, &places, sizeof places);
            out += set_count[bits & 255];
        }
        return out;
    }
    /* Whether each of `count` offsets is `distance` past the one that is `step` before it. */
    static inline int repeats(const uint16_t *at, Py_ssize_t count, Py_ssize_t step, int distance) {
        Eight before, after, wrong = {0};
        Py_ssize_t i = step;
        for (; i + 8 <= count; i += 8) {
            memcpy(&before, at + i - step, sizeof before);
            memcpy(&after, at + i, sizeof after);
            wrong |= after - before - (uint16_t)distance;
        }
        for (; i < count; i++) wrong[0] |= at[i] - at[i - step] - distance;
        for (i = 1; i < 8; i++) wrong[0] |= wrong[i];
        return !wrong[0];
    }
    """
    bint repeats(const uint16_t *at, Py_ssize_t count, Py_ssize_t step, int distance) noexcept
    void tabulate_bits() noexcept
    uint16_t *list_bits(uint16_t *out, uint64_t bits, uint16_t base) noexcept
    ctypedef struct Masks:
        uint64_t ends, separators, quotes
    Masks classify(const uint8_t *text, Py_ssize_t length, uint8_t delimiter) noexcept
    int lowest_bit "__builtin_ctzll" (uint64_t bits) noexcept
    const bint PY_LITTLE_ENDIAN

tabulate_bits()

cdef enum:
    LF = 10
    CR = 13
    QUOTE = 34
    ZERO = 48
    MARK_START = 0xEF  # of a byte-order mark
    MOST_DIGITS = 15
    BATCH = 128
    BATCH_BYTES = (1 << 16) - 64  # so that an offset has 16 bits, and a cell is within csv's limit
    SPARE = 64 + 8  # offsets that one call of `list_bits` may write
    SLOT_BITS = 11
    SLOTS = 1 << SLOT_BITS

# A column has few spellings, so each one's meaning is asked for once and remembered.
cdef struct Field:
    Py_ssize_t position
    # Most cells have up to two bytes. By length and the two bytes at the start: code + 1, or 0.
    uint8_t tiny[3][1 << 16]
    # A hash table for all cells. A key is up to seven bytes and a bit that marks their end.
    uint64_t keys[SLOTS]
    int16_t codes[SLOTS]
    Py_ssize_t filled

cdef struct Cell:
    const uint8_t *text
    Py_ssize_t length

# Where one column's cells are in a batch: the offset of each, and of what follows its separator.
cdef struct Column:
    const uint8_t *text
    const uint16_t *starts
    const uint16_t *stops
    Py_ssize_t start_step, stop_step


@cython.final
cdef class Scanner:
    cdef uint8_t delimiter
    cdef Py_ssize_t width, shortest, number_position
    cdef list meanings
    cdef Field *fields
    # Of the batch: its text, and offsets in that.
    cdef const uint8_t *batch
    cdef uint16_t *stops  # past each cell's delimiter or line end
    cdef uint16_t line_stops[BATCH + SPARE]
    cdef uint16_t line_starts[BATCH]
    cdef const uint8_t *end  # of the text
    cdef bint has_quotes
    cdef Py_ssize_t stride  # the length of a line, if all have their cells in the same places, or 0

    def __cinit__(self, str delimiter, Py_ssize_t width, fields, number_position=None, shortest=0):
        columns = range(width)
        self.delimiter = ord(delimiter)
        self.width = width
        self.shortest = shortest
        self.number_position = -1 if number_position is None else columns.index(number_position)
        self.meanings = [meaning for _, meaning in fields]
        self.fields = <Field *>PyMem_Calloc(len(fields), sizeof(Field))
        self.stops = <uint16_t *>PyMem_Calloc(BATCH * width + SPARE, sizeof(uint16_t))
        if not self.fields or not self.stops:
            raise MemoryError
        for index, (position, _) in enumerate(fields):
            self.fields[index].position = columns.index(position)

    def __dealloc__(self):
        PyMem_Free(self.fields)
        PyMem_Free(self.stops)

    def read(self, bytes text not None, size_t start, int16_t[:, ::1] codes, uint64_t[::1] numbers):
        cdef const uint8_t *first = text
        cdef const uint8_t *at = self.begin(text, start)
        cdef const uint8_t *last = at
        cdef Py_ssize_t room = min(codes.shape[1], numbers.shape[0])
        cdef Py_ssize_t rows = 0, lines = BATCH, field
        if codes.shape[0] != len(self.meanings):
            raise ValueError("there must be a row of codes for each field")
        while lines:
            lines = self.split_batch(at, min(room - rows, BATCH))
            self.stride = self.find_stride(lines)
            for field in range(codes.shape[0]):
                lines = self.decode(field, lines, &codes[field, rows])
            if self.number_position >= 0:
                lines = self.read_numbers(lines, &numbers[rows])
            if lines:
                last, at = self.batch + self.line_starts[lines - 1], self.after(lines)
            rows += lines
        return rows, last - first, at - first

    def count(self, bytes text not None, uint64_t[::1] counts):
        cdef const uint8_t *first = text
        cdef const uint8_t *at = self.begin(text, 0)
        cdef Py_ssize_t lines = BATCH, line
        cdef int16_t codes[BATCH]
        if len(self.meanings) != 1:
            raise ValueError("only one field can be counted")
        while lines:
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
        self.end, self.stride = first + len(text), 0
        return skip_line_ends(first + min(start, <size_t>len(text)), self.end)

    cdef const uint8_t *after(self, Py_ssize_t lines) noexcept:
        return skip_line_ends(self.batch + self.line_stops[lines - 1], self.end)

    cdef Py_ssize_t split_batch(self, const uint8_t *at, Py_ssize_t most) noexcept:
        """Return how many lines from `at` on are whole, plain and of the right width."""
        self.batch = at
        cdef Py_ssize_t line, cells = 0, lines = self.find_stops(most, &cells)
        cdef Py_ssize_t shortest = self.shortest
        if shortest and self.has_quotes:
            shortest += 2 * self.width
        lines = min(lines, most, cells // self.width)
        for line in range(lines):
            self.line_starts[line] = at - self.batch
            if (
                self.stops[(line + 1) * self.width - 1] != self.line_stops[line]
                or self.line_stops[line] - self.line_starts[line] <= shortest
                or at[0] == MARK_START
            ):
                return line
            at = self.after(line + 1)
        return lines

    cdef inline Py_ssize_t find_stops(self, Py_ssize_t most, Py_ssize_t *cells) noexcept:
        """List where cells and lines stop, up to any odd quote. Return the number of lines."""
        cdef uint16_t *stop = self.stops
        cdef uint16_t *line_stop = self.line_stops
        cdef const uint8_t *at
        cdef Py_ssize_t offset = 0, left
        cdef Masks masks
        cdef uint64_t ends, separators, quotes, inside, closing, odd = 0, wanted
        # What the 64 bytes before ended in.
        cdef uint64_t was_inside = 0, was_separator = 1, was_closing = 0, was_end = 0
        self.has_quotes = False
        while line_stop - self.line_stops < most and stop - self.stops < most * self.width:
            at = self.batch + offset
            left = self.end - at
            if odd or left <= 0 or offset >= BATCH_BYTES:
                break
            masks = classify(at, left, self.delimiter)
            ends, separators, quotes = masks.ends, masks.separators, masks.quotes
            if quotes or self.has_quotes:
                self.has_quotes = True
                inside = odd_so_far(quotes) ^ -was_inside
                closing = quotes & ~inside
                separators &= ~inside
                # A quote may only open a cell, or close it on the same line.
                odd = quotes & inside & ~(separators << 1 | was_separator)
                odd |= (closing << 1 | was_closing) & ~separators | ends & inside
                was_inside, was_closing = inside >> 63, closing >> 63
            # Of a run of line ends only the first counts, and nothing after an odd quote does.
            wanted = ~(ends & (ends << 1 | was_end)) & ~odd & (odd - 1)
            was_separator, was_end = separators >> 63, ends >> 63
            stop = list_bits(stop, separators & wanted, offset + 1)
            line_stop = list_few_bits(line_stop, ends & wanted, offset + 1)
            offset += 64
        cells[0] = stop - self.stops
        return line_stop - self.line_stops

    cdef Py_ssize_t find_stride(self, Py_ssize_t lines) noexcept:
        if lines < 2 or self.has_quotes:
            return 0
        cdef int stride = self.line_starts[1] - self.line_starts[0]
        if not repeats(self.line_starts, lines, 1, stride):
            return 0
        return stride * repeats(self.stops, lines * self.width, self.width, stride)

    cdef inline Column column(self, Py_ssize_t position) noexcept:
        cdef const uint16_t *stops = self.stops + position
        if position == 0:
            return Column(self.batch, &self.line_starts[0], stops, 1, self.width)
        return Column(self.batch, stops - 1, stops, self.width, self.width)

    cdef Py_ssize_t decode(self, Py_ssize_t index, Py_ssize_t lines, int16_t *codes) except -1:
        """Return how many of the batch's lines come before the field's first bad value."""
        cdef Field *field = &self.fields[index]
        cdef Column column = self.column(field.position)
        cdef Py_ssize_t line = 0
        if self.stride and recall_evenly(
            field, cell_at(column, 0, False), self.stride, lines, self.end, codes
        ):
            return lines
        while True:
            # With a constant, the compiler makes a loop for each case.
            if self.has_quotes:
                line = recall(field, column, line, lines, self.end, True, codes)
            else:
                line = recall(field, column, line, lines, self.end, False, codes)
            if line == lines:
                return line
            codes[line] = self.learn(index, cell_at(column, line, self.has_quotes))
            if codes[line] < 0:
                return line
            line += 1

    cdef int16_t learn(self, Py_ssize_t index, Cell cell) except? -2:
        cdef Field *field = &self.fields[index]
        cdef int16_t code = self.meanings[index](cell.text[: cell.length])
        cdef uint64_t key = key_of(cell, self.end)
        if 0 <= code < 255 and cell.length <= 2:
            field.tiny[cell.length][two_bytes(cell)] = code + 1
        if code >= 0 and key:
            if field.filled == SLOTS // 2:
                memset(field.keys, 0, sizeof(field.keys))
                field.filled = 0
            field.codes[slot_for(field, key)] = code
            field.keys[slot_for(field, key)] = key
            field.filled += 1
        return code

    cdef Py_ssize_t read_numbers(self, Py_ssize_t lines, uint64_t *numbers) noexcept:
        cdef Column column = self.column(self.number_position)
        cdef Py_ssize_t line
        cdef Cell cell
        for line in range(lines):
            cell = cell_at(column, line, self.has_quotes)
            if read_short_number(cell, self.end, &numbers[line]):
                continue
            if not read_number(cell, &numbers[line]):
                return line
        return lines


cdef inline const uint8_t *skip_line_ends(const uint8_t *at, const uint8_t *end) noexcept:
    while at < end and (at[0] == LF or at[0] == CR):
        at += 1
    return at


cdef inline uint16_t *list_few_bits(uint16_t *out, uint64_t bits, uint16_t base) noexcept:
    """Do as `list_bits` does, but faster where there is mostly one bit or none."""
    while True:
        out[0] = base + lowest_bit(bits | 1ULL << 63)
        out += bits != 0
        bits &= bits - 1
        if not bits:
            return out


cdef inline uint64_t odd_so_far(uint64_t bits) noexcept:
    """Set each bit that has an odd number of set bits at or below it."""
    bits ^= bits << 1
    bits ^= bits << 2
    bits ^= bits << 4
    bits ^= bits << 8
    bits ^= bits << 16
    return bits ^ bits << 32


cdef inline Cell cell_at(Column column, Py_ssize_t line, bint has_quotes) noexcept:
    cdef Py_ssize_t start = column.starts[line * column.start_step]
    cdef Py_ssize_t length = column.stops[line * column.stop_step] - 1 - start
    cdef bint quoted = has_quotes and column.text[start] == QUOTE
    return Cell(column.text + start + quoted, length - 2 * quoted)


cdef inline Py_ssize_t recall(
    const Field *field,
    Column column,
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
    cdef uint8_t known
    # A column's cells are mostly alike, so each table has a tight loop of its own.
    while line < lines:
        cell = cell_at(column, line, has_quotes)
        if cell.length > 2:
            break
        known = field.tiny[cell.length][two_bytes(cell)]
        if not known:
            break
        codes[line] = known - 1
        line += 1
    while line < lines:
        key = key_of(cell_at(column, line, has_quotes), end)
        slot = slot_for(field, key)
        if not key or not field.keys[slot]:
            break
        codes[line] = field.codes[slot]
        line += 1
    return line


cdef inline bint recall_evenly(
    const Field *field,
    Cell cell,
    Py_ssize_t stride,
    Py_ssize_t lines,
    const uint8_t *end,
    int16_t *codes,
) noexcept:
    """As `recall`, for cells of one length at even steps. Return whether all were known."""
    cdef const uint8_t *tiny = field.tiny[min(cell.length, 2)]
    cdef int16_t code, signs = 0
    cdef Py_ssize_t line
    cdef uint64_t key
    cdef size_t slot
    if cell.length <= 2:
        for line in range(lines):
            codes[line] = code = tiny[two_bytes(cell)] - 1
            signs |= code
            cell.text += stride
        return signs >= 0
    for line in range(lines):
        key = key_of(cell, end)
        slot = slot_for(field, key)
        if not key or not field.keys[slot]:
            return False
        codes[line] = field.codes[slot]
        cell.text += stride
    return True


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


cdef inline bint read_short_number(Cell cell, const uint8_t *end, uint64_t *number) noexcept:
    """Read a cell of one to eight digits and nothing else, all of them at once."""
    cdef uint64_t word
    if not 0 < cell.length <= 8 or end - cell.text < 8 or not PY_LITTLE_ENDIAN:
        return False
    memcpy(&word, cell.text, 8)
    word = (word ^ 0x3030303030303030ULL) << 8 * (8 - cell.length)
    if (word | word + 0x7676767676767676ULL) & 0x8080808080808080ULL:  # a byte is above 9
        return False
    # Join neighbours, into numbers of two digits, then four, then eight.
    word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FFULL
    word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFFULL
    number[0] = (word * 10000 + (word >> 32)) & 0xFFFFFFFFULL
    return True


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
