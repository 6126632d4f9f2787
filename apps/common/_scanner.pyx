# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
# distutils: extra_compile_args = -funroll-loops -fno-wrapv -finline-limit=400
"""The compiled fast path for delimited text. `_scanner.pyi` describes its use.

It assumes nothing. Every line is split and checked, and it stops at the first one that `csv`
might read otherwise or that holds a bad value, which the caller's parser then reads or refuses.
A batch of lines is split 64 bytes at a time, with a bit for each byte in a mask. It is then decoded
column by column, which keeps each loop small.

A line's shape is the line with the letters and digits blanked out. Lines that have the shape of one
that was split, as in bang's original layout, have their cells in the same places as it has.
"""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

cdef extern from *:
    """
    #define INLINE static inline __attribute__((always_inline))

    /* Bit i of each mask tells what text[i] is. */
    typedef struct { uint64_t ends, separators, quotes; } Masks;
    INLINE Masks classify_bytes(const uint8_t *text, int length, uint8_t delimiter) {
        Masks masks = {0, 0, 0};
        for (int i = 0; i < length; i++) {
            uint64_t end = text[i] == '\\n' || text[i] == '\\r';
            masks.ends |= end << i;
            masks.separators |= (end | (text[i] == delimiter)) << i;
            masks.quotes |= (uint64_t)(text[i] == '"') << i;
        }
        return masks;
    }
    /* Defines a function that does the same for 64 bytes, in vectors of `size`. */
    #define CLASSIFY(name, size, Vector, top_bits) \\
        static inline Masks name(const uint8_t *text, uint8_t delimiter) { \\
            Masks masks = {0, 0, 0}; \\
            _Pragma("GCC unroll 4") \\
            for (int i = 0; i < 64; i += size) { \\
                char __attribute__((vector_size(size))) part; \\
                memcpy(&part, text + i, size); \\
                Vector ends = (Vector)((part == '\\n') | (part == '\\r')); \\
                Vector separators = ends | (Vector)(part == (char)delimiter); \\
                masks.ends |= (uint64_t)(uint32_t)top_bits(ends) << i; \\
                masks.separators |= (uint64_t)(uint32_t)top_bits(separators) << i; \\
                masks.quotes |= (uint64_t)(uint32_t)top_bits((Vector)(part == '"')) << i; \\
            } \\
            return masks; \\
        }
    #ifdef __x86_64__
    #include <immintrin.h>
    #define AVX2 __attribute__((target("avx2,bmi,bmi2")))
    #define has_avx2() (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"))
    CLASSIFY(classify, 16, __m128i, _mm_movemask_epi8)
    AVX2 CLASSIFY(classify_avx2, 32, __m256i, _mm256_movemask_epi8)
    #else
    #define AVX2
    #define has_avx2() 0
    #define classify_avx2 classify
    static inline Masks classify(const uint8_t *text, uint8_t delimiter) {
        return classify_bytes(text, 64, delimiter);
    }
    #endif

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
    INLINE uint16_t *list_bits(uint16_t *out, uint64_t bits, uint16_t base) {
        Eight bases = LANES + base;
        #pragma GCC unroll 8
        for (int i = 0; i < 8; i++, bits >>= 8, bases += 8) {
            Eight places = set_bits[bits & 255] + bases;
            memcpy(out, &places, sizeof places);
            out += set_count[bits & 255];
        }
        return out;
    }
    /* The same, but faster where there is mostly one bit or none. */
    INLINE uint16_t *list_few_bits(uint16_t *out, uint64_t bits, uint16_t base) {
        do {
            *out = base + __builtin_ctzll(bits | 1ULL << 63);
            out += bits != 0;
            bits &= bits - 1;
        } while (__builtin_expect(bits != 0, 0));
        return out;
    }
    /* Set each bit that has an odd number of set bits at or below it. */
    INLINE uint64_t odd_so_far(uint64_t bits) {
        #pragma GCC unroll 6
        for (int shift = 1; shift < 64; shift *= 2) bits ^= bits << shift;
        return bits;
    }

    /* Offsets in a batch: past each cell's delimiter or line end, and past each line's end. */
    typedef struct { uint16_t *cells, *lines; int has_quotes; } Stops;
    /* Append to both lists until one reaches its place in `full`, or up to any odd quote. */
    INLINE Stops find_stops_with(
        Masks classify(const uint8_t *, uint8_t),
        const uint8_t *text, int length, uint8_t delimiter, Stops found, Stops full
    ) {
        /* What the 64 bytes before ended in. */
        uint64_t was_inside = 0, was_separator = 1, was_closing = 0, was_end = 0;
        for (int at = 0; at < length; at += 64) {
            Masks masks = __builtin_expect(length - at >= 64, 1)
                ? classify(text + at, delimiter)
                : classify_bytes(text + at, length - at, delimiter);
            uint64_t ends = masks.ends, separators = masks.separators, quotes = masks.quotes;
            /* Of a run of line ends only the first counts. */
            uint64_t wanted = ~(ends & (ends << 1 | was_end));
            if (__builtin_expect(quotes || found.has_quotes, 0)) {
                uint64_t inside = odd_so_far(quotes) ^ -was_inside, closing = quotes & ~inside;
                found.has_quotes = 1;
                separators &= ~inside;
                /* A quote may only open a cell, or close it on the same line. */
                uint64_t odd = quotes & inside & ~(separators << 1 | was_separator);
                odd |= ((closing << 1 | was_closing) & ~separators) | (ends & inside);
                was_inside = inside >> 63, was_closing = closing >> 63;
                wanted &= ~odd & (odd - 1);
                if (odd) length = 0;
            }
            was_separator = separators >> 63, was_end = ends >> 63;
            found.cells = list_bits(found.cells, separators & wanted, at + 1);
            found.lines = list_few_bits(found.lines, ends & wanted, at + 1);
            if (found.cells >= full.cells || found.lines >= full.lines) break;
        }
        return found;
    }
    AVX2 static Stops find_stops_avx2(
        const uint8_t *text, int length, uint8_t delimiter, Stops found, Stops full
    ) {
        return find_stops_with(classify_avx2, text, length, delimiter, found, full);
    }
    static Stops find_stops(
        const uint8_t *text, int length, uint8_t delimiter, Stops found, Stops full, int avx2
    ) {
        return avx2 ? find_stops_avx2(text, length, delimiter, found, full)
                    : find_stops_with(classify, text, length, delimiter, found, full);
    }

    typedef int8_t Sixteen __attribute__((vector_size(16)));
    /* Line ends, quotes and byte-order marks are kept, being signed bytes up to the quote. */
    INLINE Sixteen blanked(const uint8_t *text, int8_t delimiter) {
        Sixteen part;
        memcpy(&part, text, sizeof part);
        return part | ((part > '"') & (part != delimiter));
    }
    /* Return how many of `most` lines in a row have the shape of `model`, which has `length` >= 16
       bytes. */
    INLINE Py_ssize_t count_alike_with(
        const uint8_t *text, const uint8_t *model, int length, int8_t delimiter, Py_ssize_t most
    ) {
        Py_ssize_t lines = most;
        for (int done = 0; done < length; done += 32) {
            int first = Py_MIN(done, length - 16), second = Py_MIN(done + 16, length - 16);
            Sixteen one = blanked(model + first, delimiter);
            Sixteen two = blanked(model + second, delimiter);
            const uint8_t *at = text;
            for (lines = 0; lines < most; lines++, at += length) {
                uint64_t wrong[2];
                Sixteen differ = blanked(at + first, delimiter) ^ one;
                differ |= blanked(at + second, delimiter) ^ two;
                memcpy(wrong, &differ, sizeof wrong);
                if (wrong[0] | wrong[1]) break;
            }
            most = lines;
        }
        return lines;
    }
    AVX2 static Py_ssize_t count_alike_avx2(
        const uint8_t *text, const uint8_t *model, int length, int8_t delimiter, Py_ssize_t most
    ) {
        return count_alike_with(text, model, length, delimiter, most);
    }
    #define count_alike(avx2, ...) \\
        (avx2 ? count_alike_avx2(__VA_ARGS__) : count_alike_with(__VA_ARGS__))
    """
    ctypedef struct Stops:
        uint16_t *cells
        uint16_t *lines
        bint has_quotes
    bint has_avx2() noexcept
    void tabulate_bits() noexcept
    Stops find_stops(const uint8_t *, int, uint8_t, Stops, Stops, bint) noexcept
    Py_ssize_t count_alike(
        bint, const uint8_t *, const uint8_t *, int, uint8_t, Py_ssize_t
    ) noexcept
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
    FEWEST_ALIKE = 8  # lines for which the shape is worth using
    SLOT_BITS = 11
    SLOTS = 1 << SLOT_BITS

cdef struct Tiny:
    uint16_t size  # the cell's length + 1, or 0 if none is known
    uint16_t code

# A column has few spellings, so each one's code is asked for once and remembered.
cdef struct Field:
    Py_ssize_t position  # in a line
    Py_ssize_t place  # in a row of codes
    # Most cells have up to two bytes, and are looked up by the two bytes at their start.
    Tiny tiny[1 << 16]
    # A hash table for longer cells. A key is up to seven bytes and a bit that marks their end.
    uint64_t keys[SLOTS]
    uint16_t codes[SLOTS]
    Py_ssize_t filled

cdef struct Cell:
    const uint8_t *text
    size_t length

# Where one column's cells are in a batch: the offset of each, and of what follows its separator.
cdef struct Column:
    const uint8_t *text
    const uint16_t *starts
    const uint16_t *stops
    Py_ssize_t start_step, stop_step


@cython.final
cdef class Scanner:
    cdef uint8_t delimiter
    cdef bint avx2
    cdef Py_ssize_t width, shortest, number_position, row_length
    cdef list meanings
    cdef Field *fields
    cdef const uint8_t *end  # of the text
    # Of the batch that was last split: its text, and offsets in that.
    cdef const uint8_t *batch
    cdef uint16_t *stops
    cdef uint16_t line_stops[BATCH + SPARE]
    cdef uint16_t line_starts[BATCH]
    cdef bint has_quotes
    cdef Py_ssize_t stride  # from its first line to its second, or 0
    cdef const uint8_t *alike  # the lines to read now, if they have the shape of that first line

    def __cinit__(
        self, str delimiter, Py_ssize_t width, fields, number_position=None, shortest=0, avx2=True
    ):
        columns = range(width)
        self.delimiter = ord(delimiter)
        self.avx2 = avx2 and has_avx2()
        self.width = width
        self.shortest = shortest
        self.number_position = -1 if number_position is None else columns.index(number_position)
        self.row_length = len(fields)
        self.meanings = []
        self.fields = <Field *>PyMem_Calloc(len(fields), sizeof(Field))
        self.stops = <uint16_t *>PyMem_Calloc(BATCH * width + SPARE, sizeof(uint16_t))
        if not self.fields or not self.stops:
            raise MemoryError
        for place, field in enumerate(fields):
            if field:
                self.fields[len(self.meanings)].position = columns.index(field[0])
                self.fields[len(self.meanings)].place = place
                self.meanings.append(field[1])

    def __dealloc__(self):
        PyMem_Free(self.fields)
        PyMem_Free(self.stops)

    def read(self, bytes text not None, size_t start, uint16_t[::1] codes, uint64_t[::1] numbers):
        cdef const uint8_t *first = text
        cdef const uint8_t *at = self.begin(text, start)
        cdef const uint8_t *last = at
        cdef Py_ssize_t room = numbers.shape[0], rows = 0, lines = BATCH, field
        if codes.shape[0] < room * self.row_length:
            raise ValueError("there must be a row of codes for each number")
        while lines and rows < room:
            lines = self.next_batch(at, min(room - rows, BATCH))
            for field in range(len(self.meanings)):
                lines = self.decode(field, lines, &codes[rows * self.row_length])
            if self.number_position >= 0:
                lines = self.read_numbers(lines, &numbers[rows])
            if lines:
                last, at = self.line_start(lines - 1), self.after(lines)
            rows += lines
        return rows, last - first, at - first

    def count(self, bytes text not None, uint64_t[::1] counts):
        cdef const uint8_t *first = text
        cdef const uint8_t *at = self.begin(text, 0)
        cdef Py_ssize_t lines = BATCH, line
        cdef uint16_t codes[BATCH]
        if not len(self.meanings) == self.row_length == 1:
            raise ValueError("only one field can be counted")
        while lines:
            lines = self.decode(0, self.next_batch(at, BATCH), codes)
            for line in range(lines):
                if codes[line] > counts.shape[0]:
                    raise ValueError("there must be a count for each code")
                counts[codes[line] - 1] += 1
            if lines:
                at = self.after(lines)
        return at - first

    cdef const uint8_t *begin(self, bytes text, size_t start) noexcept:
        cdef const uint8_t *first = text
        self.end, self.stride = first + len(text), 0
        return skip_line_ends(first + min(start, <size_t>len(text)), self.end)

    cdef inline const uint8_t *line_start(self, Py_ssize_t line) noexcept:
        if self.alike:
            return self.alike + line * self.stride
        return self.batch + self.line_starts[line]

    cdef inline const uint8_t *after(self, Py_ssize_t lines) noexcept:
        if self.alike:
            return skip_line_ends(self.line_start(lines), self.end)
        return skip_line_ends(self.batch + self.line_stops[lines - 1], self.end)

    cdef Py_ssize_t next_batch(self, const uint8_t *at, Py_ssize_t most) noexcept:
        """Return how many lines from `at` on are whole, plain and of the right width."""
        cdef Py_ssize_t lines
        if self.stride >= 16:
            lines = min(most, (self.end - at) // self.stride)
            lines = count_alike(self.avx2, at, self.batch, self.stride, self.delimiter, lines)
            if lines >= FEWEST_ALIKE:
                self.alike = at
                return lines
        self.alike = NULL
        lines = self.split(at, most)
        self.stride = self.line_starts[1] if lines > 1 else 0
        return lines

    cdef Py_ssize_t split(self, const uint8_t *text, Py_ssize_t most) noexcept:
        self.batch = text
        cdef Py_ssize_t width = self.width, shortest = self.shortest, line, lines, stop
        cdef const uint8_t *at = text
        cdef Stops found = find_stops(
            text,
            min(self.end - text, BATCH_BYTES),
            self.delimiter,
            Stops(self.stops, &self.line_stops[0], False),
            Stops(self.stops + most * width, &self.line_stops[most], False),
            self.avx2,
        )
        self.has_quotes = found.has_quotes
        if shortest and self.has_quotes:
            shortest += 2 * width
        lines = min(most, found.lines - &self.line_stops[0], (found.cells - self.stops) // width)
        for line in range(lines):
            self.line_starts[line], stop = at - text, self.line_stops[line]
            if (
                self.stops[(line + 1) * width - 1] != stop
                or text + stop - at <= shortest
                or at[0] == MARK_START
            ):
                return line
            # The NUL that ends all bytes stops this too.
            at = text + stop
            at += at[0] == LF
            while at[0] == LF or at[0] == CR:
                at += 1
        return lines

    cdef inline Column column(self, Py_ssize_t position) noexcept:
        cdef const uint16_t *stops = self.stops + position
        cdef const uint8_t *text = self.alike if self.alike else self.batch
        if position == 0:
            return Column(text, &self.line_starts[0], stops, 1, self.width)
        return Column(text, stops - 1, stops, self.width, self.width)

    cdef inline Cell cell(self, Column column, Py_ssize_t line) noexcept:
        cdef Cell cell = cell_at(column, 0 if self.alike else line, self.has_quotes)
        if self.alike:
            cell.text += line * self.stride
        return cell

    cdef Py_ssize_t decode(self, Py_ssize_t index, Py_ssize_t lines, uint16_t *row) except -1:
        """Return how many of the batch's lines come before the field's first bad value."""
        cdef Field *field = &self.fields[index]
        cdef Column column = self.column(field.position)
        cdef uint16_t *codes = row + field.place
        cdef Py_ssize_t step = self.row_length, line = 0, before, safe = self.safe_lines(lines)
        while line < lines:
            before = line
            if line < safe:
                line += self.recall(field, column, line, safe - line, codes + line * step)
            if line == before:
                codes[line * step] = self.learn(index, self.cell(column, line))
                if not codes[line * step]:
                    break
                line += 1
        return line

    cdef Py_ssize_t recall(
        self, const Field *field, Column column, Py_ssize_t line, Py_ssize_t most, uint16_t *codes
    ) noexcept:
        """Fill in remembered codes from `line` on, and return how many.

        A column's cells are mostly alike, so the first one chooses a tight loop for its kind. The
        compiler makes one for each set of constants.
        """
        cdef Cell cell = self.cell(column, line)
        cdef Py_ssize_t step = self.row_length
        if cell.length > 2 and not has_key(cell):
            return 0
        if self.alike:
            if cell.length <= 2:
                return recall_evenly(field, cell, self.stride, most, codes, step, True)
            return recall_evenly(field, cell, self.stride, most, codes, step, False)
        column.starts += line * column.start_step
        column.stops += line * column.stop_step
        if self.has_quotes:
            return recall(field, column, cell.length, most, codes, step, cell.length <= 2, True)
        if cell.length <= 2:
            return recall(field, column, cell.length, most, codes, step, True, False)
        return recall(field, column, cell.length, most, codes, step, False, False)

    cdef int learn(self, Py_ssize_t index, Cell cell) except -1:
        cdef Field *field = &self.fields[index]
        cdef uint16_t code = self.meanings[index](cell.text[: cell.length])
        cdef uint64_t key
        if code and cell.length <= 2:
            field.tiny[two_bytes(cell)] = Tiny(cell.length + 1, code)
        elif code and has_key(cell) and self.end - cell.text >= 8:
            if field.filled == SLOTS // 2:
                memset(field.keys, 0, sizeof(field.keys))
                field.filled = 0
            key = key_of(cell)
            field.codes[slot_for(field, key)] = code
            field.keys[slot_for(field, key)] = key
            field.filled += 1
        return code

    cdef Py_ssize_t read_numbers(self, Py_ssize_t lines, uint64_t *numbers) noexcept:
        cdef Column column = self.column(self.number_position)
        cdef Py_ssize_t line = 0, safe = self.safe_lines(lines)
        cdef Cell cell
        if not self.alike and not self.has_quotes:
            while line < safe and read_short_number(cell_at(column, line, False), numbers + line):
                line += 1
        for line in range(line, lines):
            cell = self.cell(column, line)
            if line >= safe or not read_short_number(cell, numbers + line):
                if not read_number(cell, numbers + line):
                    return line
        return lines

    cdef inline Py_ssize_t safe_lines(self, Py_ssize_t lines) noexcept:
        """Leave out the lines in which reading eight bytes at once could pass the text's end."""
        while lines and self.end - self.after(lines) < 8:
            lines -= 1
        return lines


cdef inline const uint8_t *skip_line_ends(const uint8_t *at, const uint8_t *end) noexcept:
    while at < end and (at[0] == LF or at[0] == CR):
        at += 1
    return at


cdef inline Cell cell_at(Column column, Py_ssize_t line, bint has_quotes) noexcept:
    cdef size_t start = column.starts[line * column.start_step]
    cdef size_t length = column.stops[line * column.stop_step] - start - 1
    cdef bint quoted = has_quotes and column.text[start] == QUOTE
    return Cell(column.text + start + quoted, length - 2 * quoted)


cdef inline Py_ssize_t recall(
    const Field *field,
    Column column,
    size_t length,
    Py_ssize_t most,
    uint16_t *codes,
    Py_ssize_t step,
    bint is_tiny,
    bint has_quotes,
) noexcept:
    cdef Py_ssize_t line
    cdef Cell cell
    cdef const Tiny *tiny
    cdef uint16_t code
    for line in range(most):
        cell = cell_at(column, 0, has_quotes)
        if is_tiny:
            tiny = &field.tiny[two_bytes(cell)]
            if tiny.size != cell.length + 1:
                return line
            code = tiny.code
        else:
            code = hashed_code(field, Cell(cell.text, length))
            if not code or cell.length != length:
                return line
        codes[0] = code
        codes += step
        column.starts += column.start_step
        column.stops += column.stop_step
    return most


cdef inline Py_ssize_t recall_evenly(
    const Field *field,
    Cell cell,
    Py_ssize_t stride,
    Py_ssize_t most,
    uint16_t *codes,
    Py_ssize_t step,
    bint is_tiny,
) noexcept:
    cdef Py_ssize_t line
    cdef const Tiny *tiny
    cdef uint16_t code, size = cell.length + 1
    for line in range(most):
        if is_tiny:
            tiny = &field.tiny[two_bytes(cell)]
            if tiny.size != size:
                return line
            code = tiny.code
        else:
            code = hashed_code(field, cell)
            if not code:
                return line
        codes[0] = code
        codes += step
        cell.text += stride
    return most


cdef inline uint16_t two_bytes(Cell cell) noexcept:
    # Even an empty cell has two after its start: a line end, and the NUL that ends all bytes.
    cdef uint16_t pair
    memcpy(&pair, cell.text, 2)
    return pair


cdef inline bint has_key(Cell cell) noexcept:
    return PY_LITTLE_ENDIAN and 2 < cell.length < 8


cdef inline uint64_t key_of(Cell cell) noexcept:
    cdef uint64_t word, end_mark = 1ULL << 8 * cell.length
    memcpy(&word, cell.text, 8)
    return word & (end_mark - 1) | end_mark


cdef inline uint16_t hashed_code(const Field *field, Cell cell) noexcept:
    cdef uint64_t key = key_of(cell)
    cdef size_t slot = slot_for(field, key)
    return field.codes[slot] if field.keys[slot] == key else 0


cdef inline size_t slot_for(const Field *field, uint64_t key) noexcept:
    """Return the slot that has the key, or else the empty one in which it belongs."""
    # The top bits of this product depend on every byte of the key.
    cdef size_t slot = key * 0x9E3779B97F4A7C15ULL >> (64 - SLOT_BITS)
    while field.keys[slot] != key and field.keys[slot]:
        slot = (slot + 1) % SLOTS
    return slot


cdef inline bint read_short_number(Cell cell, uint64_t *number) noexcept:
    """Read a cell of one to eight digits and nothing else, all of them at once."""
    cdef uint64_t word
    if not 0 < cell.length <= 8 or not PY_LITTLE_ENDIAN:
        return False
    memcpy(&word, cell.text, 8)
    word = (word ^ 0x3030303030303030ULL) << 8 * (8 - cell.length)
    if (word | word + 0x7676767676767676ULL) & 0x8080808080808080ULL:  # a byte is above 9
        return False
    # Join neighbours, into numbers of two digits, then four, then eight.
    word = word * (10 << 8 | 1) >> 8 & 0x00FF00FF00FF00FFULL
    word = word * (100 << 16 | 1) >> 16 & 0x0000FFFF0000FFFFULL
    number[0] = word * (10000ULL << 32 | 1) >> 32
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
