"""The compiled twin of `last_marks.py`. `format.py` describes the bytes."""

from cpython.time cimport perf_counter_ns
from libc.signal cimport SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, raise_
from libc.string cimport memset
from posix.signal cimport SA_NODEFER, SA_ONSTACK, SA_SIGINFO, sigaction, sigaction_t, siginfo_t
from posix.unistd cimport close, getpid, pwrite

import os


cdef extern from "<stdlib.h>":
    """
    #ifndef __GLIBC__
    #define on_exit(handler, argument) 0
    #endif
    """
    int on_exit(void (*handler)(int, void *) noexcept nogil, void *argument)


cdef enum:
    CRASH_AT = 41
    STATUS_AT = 42
    ALIVE_AT = 48

cdef int descriptor = -1
cdef long owner = 0
cdef sigaction_t[32] earlier


def mark_the_end_in(path):
    global descriptor, owner
    cdef sigaction_t action, current
    cdef int number, last = descriptor
    descriptor = -1
    if last < 0:
        on_exit(mark_status, NULL)
    else:
        close(last)
    descriptor, owner = os.open(path, os.O_WRONLY), getpid()
    memset(&action, 0, sizeof(action))
    action.sa_sigaction = mark_crash
    # After a stack overflow, a handler can run only on the spare stack that faulthandler has made.
    action.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK
    for number in (SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT):
        sigaction(number, &action, &current)
        if current.sa_sigaction != mark_crash:
            earlier[number] = current


cdef void mark_crash(int number, siginfo_t *origin, void *context) noexcept nogil:
    mark(CRASH_AT, number, 1)
    mark(ALIVE_AT, perf_counter_ns(), 8)
    sigaction(number, &earlier[number], NULL)
    raise_(number)


cdef void mark_status(int status, void *argument) noexcept nogil:
    mark(STATUS_AT, status, 1)


cdef void mark(int offset, long long number, int width) noexcept nogil:
    cdef unsigned char digits[8]
    cdef int place
    for place in range(width):
        digits[place] = <unsigned char>(number >> 8 * place)
    # A forked child's end is not its parent's.
    if getpid() == owner:
        pwrite(descriptor, digits, width, offset)
