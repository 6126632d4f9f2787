/* A rank's ring in shared memory: any rank of the host puts frames in, and its owner takes them out.

   A position counts bytes from the ring's first use, and never wraps. A writer reserves room by
   moving the tail, fills it, and then stamps the frame's first word with its position plus one. The
   owner waits for that stamp at the head. Memory that is all zeros is an empty ring. */

#ifndef PYPILOT_RING_H
#define PYPILOT_RING_H

#include <errno.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <time.h>
#ifdef __linux__
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>
/* Spelt out, since not every system has the kernel's headers installed. */
enum { FUTEX_SLEEP = 0, FUTEX_ROUSE = 1, CLOSE_ON_EXEC = 1 };
#endif

#ifndef RING_BYTES
#define RING_BYTES (512 * 1024)
#endif
#ifndef LONGEST_CHUNK
#define LONGEST_CHUNK (512 * 1024)
#endif
/* Frames begin on cache lines. */
#define LINE 64
#define CHUNK_BITS 16

/* An atomic that needs a lock would not work between processes. */
_Static_assert(ATOMIC_LLONG_LOCK_FREE == 2 && ATOMIC_INT_LOCK_FREE == 2, "atomics need locks");

typedef struct {
    int64_t label;
    uint32_t length;
    uint16_t source;
    /* `core` is the low byte of the number of the core on which the frame was sent. */
    uint8_t kind, core;
} Frame;

typedef struct {
    _Alignas(128) _Atomic uint64_t tail;
    _Alignas(128) _Atomic uint64_t head;
    _Alignas(128) _Atomic uint32_t is_asleep;
    /* The large copy that the owner is receiving: its ticket, and the chunks that nobody has begun. */
    _Alignas(128) _Atomic uint64_t unclaimed;
    _Atomic uint32_t unfinished, has_failed;
    uint64_t destination;
    _Alignas(128) char bytes[RING_BYTES];
} Ring;

#define CONTENT_AT (sizeof(uint64_t) + sizeof(Frame))

static inline _Atomic uint64_t *stamp_at(Ring *ring, uint64_t position) {
    return (_Atomic uint64_t *)(ring->bytes + position % RING_BYTES);
}

static inline uint64_t room_for(uint32_t length) {
    return (CONTENT_AT + length + LINE - 1) / LINE * LINE;
}

static inline size_t before_the_end(size_t at, size_t length) {
    return length < RING_BYTES - at ? length : RING_BYTES - at;
}

/* Return 0 if there is no room. `known_head` is this writer's last sight of the head, at first 0. */
static inline int ring_put(Ring *ring, uint64_t *known_head, Frame frame, const char *content) {
    uint64_t room = room_for(frame.length);
    uint64_t tail = atomic_load_explicit(&ring->tail, memory_order_relaxed);
    do {
        if (tail + room > *known_head + RING_BYTES) {
            *known_head = atomic_load_explicit(&ring->head, memory_order_acquire);
            if (tail + room > *known_head + RING_BYTES)
                return 0;
        }
    } while (!atomic_compare_exchange_weak(&ring->tail, &tail, tail + room));

    size_t at = tail % RING_BYTES + CONTENT_AT, first = before_the_end(at, frame.length);
    memcpy(ring->bytes + at, content, first);
    memcpy(ring->bytes, content + first, frame.length - first);
    memcpy(ring->bytes + at - sizeof(frame), &frame, sizeof(frame));
    atomic_store_explicit(stamp_at(ring, tail), tail + 1, memory_order_release);

    /* Either this sees the flag, or `ring_nap` sees the new tail. */
    if (atomic_load(&ring->is_asleep) && atomic_exchange(&ring->is_asleep, 0)) {
#ifdef __linux__
        syscall(SYS_futex, &ring->is_asleep, FUTEX_ROUSE, 1, NULL, NULL, 0);
#endif
    }
    return 1;
}

static inline uint64_t ring_head(Ring *ring) {
    return atomic_load_explicit(&ring->head, memory_order_relaxed);
}

/* Return whether a frame is at the head, and describe it. */
static inline int ring_peek(Ring *ring, Frame *frame) {
    uint64_t head = ring_head(ring);
    if (atomic_load_explicit(stamp_at(ring, head), memory_order_acquire) != head + 1)
        return 0;
    memcpy(frame, ring->bytes + head % RING_BYTES + sizeof(uint64_t), sizeof(*frame));
    return 1;
}

/* Copy out the content of the frame that `ring_peek` has found, and free its room. */
static inline void ring_take(Ring *ring, uint32_t length, char *content) {
    uint64_t head = ring_head(ring), end = head + room_for(length);
    size_t at = head % RING_BYTES + CONTENT_AT, first = before_the_end(at, length);
    memcpy(content, ring->bytes + at, first);
    memcpy(content + first, ring->bytes, length - first);
    /* Content must not pass for the stamp of a frame that begins there on the next lap. */
    for (uint64_t line = head + LINE; line < end; line += LINE)
        if (atomic_load_explicit(stamp_at(ring, line), memory_order_relaxed) == line + RING_BYTES + 1)
            atomic_store_explicit(stamp_at(ring, line), 0, memory_order_relaxed);
    atomic_store_explicit(&ring->head, end, memory_order_release);
}

/* Sleep until a frame or a signal comes, or the time is up. Return 0 if one is on its way already. */
static inline int ring_nap(Ring *ring, double seconds) {
    struct timespec span = {(time_t)seconds, (long)((seconds - (time_t)seconds) * 1e9)};
    atomic_store(&ring->is_asleep, 1);
    int is_empty = atomic_load(&ring->tail) == ring_head(ring);
    if (is_empty) {
#ifdef __linux__
        syscall(SYS_futex, &ring->is_asleep, FUTEX_SLEEP, 1, &span, NULL, 0);
#else
        nanosleep(&span, NULL);
#endif
    }
    atomic_store(&ring->is_asleep, 0);
    return is_empty;
}

/* Return the descriptor of a new file in memory, or -1. Conda's Python has no `os.memfd_create`. */
static inline int open_nameless(const char *name) {
#ifdef SYS_memfd_create
    return syscall(SYS_memfd_create, name, (long)CLOSE_ON_EXEC);
#else
    errno = ENOSYS;
    return -1;
#endif
}

static inline uint8_t current_core(void) {
#ifdef __linux__
    return sched_getcpu();
#else
    return 0;
#endif
}

static inline void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ __volatile__("yield");
#endif
}

/* Read from another process into `here`, or write to it from there. Return 0 or an errno. */
static inline int copy_across(int pid, int is_writing, char *here, uint64_t there, size_t length) {
#ifdef __linux__
    while (length) {
        struct iovec near = {here, length}, far = {(void *)(uintptr_t)there, length};
        long call = is_writing ? SYS_process_vm_writev : SYS_process_vm_readv;
        long count = syscall(call, (long)pid, &near, 1L, &far, 1L, 0L);
        if (count <= 0)
            return count ? errno : EFAULT;
        here += count, there += count, length -= count;
    }
    return 0;
#else
    return ENOSYS;
#endif
}

/* One end's view of a large copy. The two ends claim its chunks, from opposite sides. */
typedef struct {
    uint64_t ticket, there;
    char *here;
    size_t length, claimed;
    int pid, is_writing, starts_in_front;
} Copy;

static inline size_t chunk_of(const Copy *copy) {
    size_t half = (copy->length / 2 / LINE + 1) * LINE;
    return half < LONGEST_CHUNK ? half : LONGEST_CHUNK;
}

static inline size_t chunks_in(const Copy *copy) {
    return (copy->length + chunk_of(copy) - 1) / chunk_of(copy);
}

/* The receiver opens a copy in its own ring, once the one before is over. */
static inline void copy_open(Ring *ring, const Copy *copy) {
    ring->destination = (uintptr_t)copy->here;
    atomic_store(&ring->has_failed, 0);
    atomic_store(&ring->unfinished, chunks_in(copy));
    atomic_store(&ring->unclaimed, copy->ticket << CHUNK_BITS | chunks_in(copy));
}

static inline int has_chunks(uint64_t unclaimed, const Copy *copy) {
    return unclaimed >> CHUNK_BITS == copy->ticket && unclaimed % (1 << CHUNK_BITS);
}

static inline int copy_is_open(Ring *ring, const Copy *copy) {
    return has_chunks(atomic_load(&ring->unclaimed), copy);
}

/* Move chunks, `most` at a time, until none is unclaimed. `ring` is the receiver's. */
static inline void copy_work(Ring *ring, Copy *copy, size_t most) {
    size_t chunk = chunk_of(copy);
    uint64_t unclaimed = atomic_load(&ring->unclaimed);
    while (has_chunks(unclaimed, copy)) {
        size_t left = unclaimed % (1 << CHUNK_BITS), count = left < most ? left : most;
        if (!atomic_compare_exchange_weak(&ring->unclaimed, &unclaimed, unclaimed - count))
            continue;
        size_t before = copy->claimed;
        copy->claimed += count;
        size_t at = (copy->starts_in_front ? before : chunks_in(copy) - copy->claimed) * chunk;
        size_t length = copy->length - at < count * chunk ? copy->length - at : count * chunk;
        uint64_t there = copy->is_writing ? ring->destination : copy->there;
        if (copy_across(copy->pid, copy->is_writing, copy->here + at, there + at, length))
            atomic_store(&ring->has_failed, 1);
        atomic_fetch_sub(&ring->unfinished, count);
        unclaimed = atomic_load(&ring->unclaimed);
    }
}

static inline int copy_is_over(Ring *ring) {
    return atomic_load(&ring->unfinished) == 0;
}

/* If a chunk has failed, the receiver tries the whole again alone. Return 0 or an errno. */
static inline int copy_close(Ring *ring, const Copy *copy) {
    if (!atomic_load(&ring->has_failed))
        return 0;
    return copy_across(copy->pid, 0, copy->here, copy->there, copy->length);
}

#endif
