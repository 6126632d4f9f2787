/* Threads stand for ranks, so that ThreadSanitizer sees every access to a tiny ring. */

#define _GNU_SOURCE
#define RING_BYTES 1024
#define LONGEST_CHUNK 128
#include "backlog.h"

#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>

enum { WRITERS = 5, FRAMES = 3000, LONGEST = 700, COPIES = 300 };

static Ring ring;
static Sender senders[WRITERS];
static char source[5000], destination[5000];
static _Atomic uint64_t offered, released;

static Frame frame_of(int writer, int number, char *content) {
    Frame frame = {number, (number * 37 + writer * 101) % LONGEST, writer, 0};
    for (uint32_t at = 0; at < frame.length; at++)
        content[at] = writer + number * 7 + at;
    return frame;
}

/* A writer leaves its last frames to the thread that moves its backlog. */
static void *write_frames(void *writer) {
    Sender *sender = &senders[(intptr_t)writer];
    char content[LONGEST];
    assert(sender_open(sender, 1));
    sender->neighbours[0].ring = &ring;
    for (int number = 0; number < FRAMES; number++) {
        assert(sender_put(sender, 0, frame_of((intptr_t)writer, number, content), content));
        while (number < FRAMES - 100 && number % 7 == 0 && sender_is_behind(sender))
            sched_yield();
    }
    return NULL;
}

static void content_never_passes_for_a_stamp(void) {
    uint64_t known_head = 0, forged = LINE + RING_BYTES + 1;
    char content[RING_BYTES - CONTENT_AT] = {0};
    Frame frame = {0, sizeof(content), 0, 0};
    memcpy(content + LINE - CONTENT_AT, &forged, sizeof(forged));
    assert(ring_put(&ring, &known_head, frame, content));
    ring_take(&ring, frame.length, content);
    frame.length = 0;
    assert(ring_put(&ring, &known_head, frame, content));
    ring_take(&ring, frame.length, content);
    assert(!ring_peek(&ring, &frame));
}

static void frames_come_whole_and_in_order(void) {
    pthread_t writers[WRITERS];
    int next[WRITERS] = {0};
    char content[LONGEST], expected[LONGEST];
    for (intptr_t writer = 0; writer < WRITERS; writer++)
        pthread_create(&writers[writer], NULL, write_frames, (void *)writer);
    for (int count = 0; count < WRITERS * FRAMES; count++) {
        Frame frame;
        /* A lost wake-up would outlast the test. */
        while (!ring_peek(&ring, &frame))
            if (!ring_nap(&ring, 1000))
                sched_yield();
        ring_take(&ring, frame.length, content);
        Frame wanted = frame_of(frame.source, next[frame.source]++, expected);
        assert(frame.label == wanted.label && frame.length == wanted.length);
        assert(!memcmp(content, expected, frame.length));
    }
    for (int writer = 0; writer < WRITERS; writer++) {
        pthread_join(writers[writer], NULL);
        sender_close(&senders[writer]);
    }
}

static Copy copy_of(uint64_t ticket, int is_writing) {
    char *here = is_writing ? source : destination;
    size_t length = 1 + ticket * 97 % sizeof(source);
    return (Copy){ticket, (uintptr_t)source, here, length, 0, getpid(), is_writing, is_writing};
}

static void *send_copies(void *unused) {
    for (uint64_t ticket = 1; ticket <= COPIES; ticket++) {
        Copy copy = copy_of(ticket, 1);
        /* Every third sender is refused, which the receiver must make good. */
        copy.pid = ticket % 3 ? copy.pid : -1;
        memset(source, ticket, sizeof(source));
        offered = ticket;
        for (; released < ticket; sched_yield())
            copy_work(&ring, &copy, 1);
    }
    return unused;
}

static void copies_are_shared(void) {
    pthread_t sender;
    pthread_create(&sender, NULL, send_copies, NULL);
    for (uint64_t ticket = 1; ticket <= COPIES; ticket++) {
        Copy copy = copy_of(ticket, 0);
        while (offered < ticket)
            sched_yield();
        copy_open(&ring, &copy);
        if (ticket % 2)
            sched_yield();
        copy_work(&ring, &copy, 1 + ticket % 5 / 3);
        while (!copy_is_over(&ring))
            sched_yield();
        assert(!copy_close(&ring, &copy) && !memcmp(source, destination, copy.length));
        released = ticket;
    }
    pthread_join(sender, NULL);
}

int main(void) {
    char byte = 0;
    content_never_passes_for_a_stamp();
    frames_come_whole_and_in_order();
    if (!copy_across(getpid(), 0, destination, (uintptr_t)&byte, 1))
        copies_are_shared();
    puts("all whole");
}
