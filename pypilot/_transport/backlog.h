/* Sends frames to the rings of a host, in order and without waiting.

   A frame that finds a ring full joins a backlog in the sender, as do all later ones for that ring.
   While there is any backlog, a thread moves it on. That thread runs no Python, so a message that
   is written also arrives while a long C call holds the interpreter. */

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "ring.h"

enum { SHORTEST_PAUSE_US = 50, LONGEST_PAUSE_US = 2000 };

typedef struct Delayed {
    struct Delayed *next;
    Frame frame;
    char content[];
} Delayed;

typedef struct {
    Ring *ring;
    uint64_t known_head;
    int pid;
    /* While this is set, the fields belong to whoever holds the sender's lock. */
    _Atomic int has_backlog;
    Delayed *first, *last;
} Neighbour;

typedef struct {
    Neighbour *neighbours;
    int count, pid, is_joinable, is_running;
    _Atomic int backlogs;
    pthread_mutex_t lock;
    pthread_t thread;
} Sender;

/* The sender must be all zeros. Return 0 if memory has run out. */
static inline int sender_open(Sender *sender, int count) {
    sender->neighbours = calloc(count, sizeof(Neighbour));
    sender->count = count, sender->pid = getpid();
    pthread_mutex_init(&sender->lock, NULL);
    return sender->neighbours != NULL;
}

/* Move a backlog on, or drop it, under the lock. Return the number of frames that have left it. */
static inline int shorten(Sender *sender, Neighbour *to, int drops) {
    int count = 0;
    for (Delayed *first; (first = to->first); count++) {
        if (!drops && !ring_put(to->ring, &to->known_head, first->frame, first->content))
            return count;
        to->first = first->next;
        free(first);
    }
    if (count) {
        sender->backlogs--;
        to->has_backlog = 0;
    }
    return count;
}

static inline int shorten_all(Sender *sender, int drops) {
    int count = 0;
    for (int place = 0; place < sender->count; place++)
        count += shorten(sender, &sender->neighbours[place], drops);
    return count;
}

static void *keep_moving(void *argument) {
    Sender *sender = argument;
    for (int pause = SHORTEST_PAUSE_US, goes_on = 1; goes_on;) {
        usleep(pause);
        pthread_mutex_lock(&sender->lock);
        pause = shorten_all(sender, 0) ? SHORTEST_PAUSE_US : 2 * pause;
        pause = pause < LONGEST_PAUSE_US ? pause : LONGEST_PAUSE_US;
        goes_on = sender->is_running = sender->backlogs > 0;
        pthread_mutex_unlock(&sender->lock);
    }
    return NULL;
}

/* If the system refuses a thread, the backlogs still move in `sender_is_behind`. */
static inline void start_thread(Sender *sender) {
    sigset_t all, before;
    if (sender->is_joinable)
        pthread_join(sender->thread, NULL);
    /* Signals are for the program's threads. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&sender->thread, NULL, keep_moving, sender);
    sender->is_joinable = sender->is_running = !error;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* The content is done with on return. Return 0 if memory has run out. */
static inline int sender_put(Sender *sender, int place, Frame frame, const char *content) {
    Neighbour *to = &sender->neighbours[place];
    if (!to->has_backlog && ring_put(to->ring, &to->known_head, frame, content))
        return 1;
    Delayed *delayed = malloc(sizeof(Delayed) + frame.length);
    if (!delayed)
        return 0;
    delayed->next = NULL, delayed->frame = frame;
    memcpy(delayed->content, content, frame.length);

    pthread_mutex_lock(&sender->lock);
    if (to->first) {
        to->last->next = delayed;
    } else {
        to->first = delayed;
        to->has_backlog = 1;
        sender->backlogs++;
    }
    to->last = delayed;
    shorten(sender, to, 0);
    if (sender->backlogs && !sender->is_running)
        start_thread(sender);
    pthread_mutex_unlock(&sender->lock);
    return 1;
}

/* Move the backlogs on, and return whether any is left. */
static inline int sender_is_behind(Sender *sender) {
    if (!sender->backlogs)
        return 0;
    pthread_mutex_lock(&sender->lock);
    shorten_all(sender, 0);
    pthread_mutex_unlock(&sender->lock);
    return sender->backlogs > 0;
}

/* Drop the backlogs, so that the rings may be unmapped. It may be repeated. */
static inline void sender_close(Sender *sender) {
    /* A forked child has no thread to join, and its copy of the lock may be held for ever. */
    if (!sender->neighbours || sender->pid != getpid())
        return;
    pthread_mutex_lock(&sender->lock);
    shorten_all(sender, 1);
    pthread_mutex_unlock(&sender->lock);
    if (sender->is_joinable)
        pthread_join(sender->thread, NULL);
    free(sender->neighbours);
    sender->neighbours = NULL;
}
