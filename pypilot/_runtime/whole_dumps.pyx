"""The compiled twin of `whole_dumps.py`."""

from libc.signal cimport raise_
from libc.string cimport memset
from posix.signal cimport SA_NODEFER, SA_ONSTACK, SA_SIGINFO, sigaction, sigaction_t, siginfo_t
from posix.unistd cimport close, pread, write


cdef extern from *:
    """
    #ifdef __linux__
    #include <sys/syscall.h>
    #endif
    /* A file in memory works with a full disk. Some builds of Python lack os.memfd_create. */
    #ifdef SYS_memfd_create
    #define make_memory_file() syscall(SYS_memfd_create, "stacks", 1 /* MFD_CLOEXEC */)
    #else
    #define make_memory_file() -1
    #endif
    """
    int make_memory_file()


ctypedef struct Route:
    int file
    int target
    long passed_on
    sigaction_t earlier


cdef Route[32] routes
# A handler may run on a small spare stack.
cdef char[65536] text


def gather_dumps(numbers, int target):
    cdef sigaction_t action, current
    cdef int number, file = make_memory_file()
    if file < 0:
        return target, lambda: None
    memset(&action, 0, sizeof(action))
    action.sa_sigaction = pass_on
    action.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK
    for number in numbers:
        routes[number].file, routes[number].target, routes[number].passed_on = file, target, 0
        sigaction(number, &action, &current)
        if current.sa_sigaction != pass_on:
            routes[number].earlier = current
    return file, lambda: stop_gathering(numbers, file)


cdef stop_gathering(numbers, int file):
    cdef sigaction_t current
    cdef int number
    for number in numbers:
        routes[number].file = -1
        sigaction(number, NULL, &current)
        if current.sa_sigaction == pass_on:
            sigaction(number, &routes[number].earlier, NULL)
    close(file)


cdef void pass_on(int number, siginfo_t *origin, void *context) noexcept nogil:
    """faulthandler comes here after its dump, as to any handler that was there before its own."""
    cdef Route *route = &routes[number]
    cdef long size = 1
    while size > 0:
        size = pread(route.file, text, sizeof(text), route.passed_on)
        if size > 0:
            size = write(route.target, text, size)
        if size > 0:
            route.passed_on += size
    sigaction(number, &route.earlier, NULL)
    raise_(number)
