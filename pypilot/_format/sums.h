/* The loops of sums.pyx. They copy items in and out, so no buffer needs to be aligned. */

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define VECTOR_BYTES 32
#define VECTOR(type) type __attribute__((vector_size(VECTOR_BYTES)))

/* The loader then chooses the form that the processor can run. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define WIDEST __attribute__((target_clones("avx2", "default")))
#else
#define WIDEST
#endif

#define OVER_ITEMS(type, statement)                           \
    for (; at + sizeof(type) <= length; at += sizeof(type)) { \
        type a, b, sum;                                       \
        memcpy(&a, left + at, sizeof a);                      \
        memcpy(&b, right + at, sizeof b);                     \
        statement;                                            \
        memcpy(total + at, &sum, sizeof sum);                 \
    }

#define ARGUMENTS const char *left, const char *right, char *total, size_t length

#define ADD_FLOATS(name, type)                \
    WIDEST static int name(ARGUMENTS) {       \
        size_t at = 0;                        \
        OVER_ITEMS(VECTOR(type), sum = a + b) \
        OVER_ITEMS(type, sum = a + b)         \
        return 1;                             \
    }

/* The top bit of these is set if the sum has wrapped round. */
#define SIGNED_WRAP ((a ^ sum) & (b ^ sum))
#define UNSIGNED_WRAP ((a & b) | ((a | b) & ~sum))

/* If any item wraps, this takes `left` away again, which restores `right` if it is `total`. */
#define ADD_INTEGERS(name, type, wrap)                                  \
    WIDEST static int name(ARGUMENTS) {                                 \
        size_t at = 0;                                                  \
        VECTOR(type) lanes = {0};                                       \
        type wraps = 0;                                                 \
        OVER_ITEMS(VECTOR(type), sum = a + b; lanes |= wrap)            \
        OVER_ITEMS(type, sum = a + b; wraps |= wrap)                    \
        for (size_t lane = 0; lane < VECTOR_BYTES / sizeof(type); lane++) \
            wraps |= lanes[lane];                                       \
        if (!(wraps >> (8 * sizeof(type) - 1)))                         \
            return 1;                                                   \
        at = 0, right = total;                                          \
        OVER_ITEMS(type, sum = b - a)                                   \
        return 0;                                                       \
    }

ADD_FLOATS(add_f4, float)
ADD_FLOATS(add_f8, double)
ADD_INTEGERS(add_i1, uint8_t, SIGNED_WRAP)
ADD_INTEGERS(add_i2, uint16_t, SIGNED_WRAP)
ADD_INTEGERS(add_i4, uint32_t, SIGNED_WRAP)
ADD_INTEGERS(add_i8, uint64_t, SIGNED_WRAP)
ADD_INTEGERS(add_u1, uint8_t, UNSIGNED_WRAP)
ADD_INTEGERS(add_u2, uint16_t, UNSIGNED_WRAP)
ADD_INTEGERS(add_u4, uint32_t, UNSIGNED_WRAP)
ADD_INTEGERS(add_u8, uint64_t, UNSIGNED_WRAP)

/* In the order of DTYPES in sums.pyx. */
static int add_items(int adder, ARGUMENTS) {
    static int (*const adders[])(ARGUMENTS) = {
        add_f4, add_f8, add_i1, add_i2, add_i4, add_i8, add_u1, add_u2, add_u4, add_u8,
    };
    return adders[adder - 1](left, right, total, length);
}

/* Return the bits that are set in any word. For signed items, a bit counts as set where it differs
   from the one below it, so the copies of a sign do not. */
WIDEST static uint64_t bits_in(const char *items, size_t length, int is_signed) {
    const uint64_t below = is_signed ? ~(uint64_t)0 : 0;
    VECTOR(uint64_t) words, bits = {0}, rest = {0};
    size_t at = 0;
    for (; at + VECTOR_BYTES <= length; at += VECTOR_BYTES) {
        memcpy(&words, items + at, VECTOR_BYTES);
        bits |= words ^ (words << 1 & below);
    }
    memcpy(&rest, items + at, length - at);
    bits |= rest ^ (rest << 1 & below);
    return bits[0] | bits[1] | bits[2] | bits[3];
}
