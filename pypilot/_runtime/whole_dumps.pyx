"""The compiled twin of `whole_dumps.py`."""

from libc.errno cimport EAGAIN, EINTR, errno
from libc.signal cimport SIGTERM, raise_
from libc.stdio cimport SEEK_END, SEEK_SET
from libc.string cimport memset
from posix.resource cimport RLIMIT_FSIZE, getrlimit, rlimit
from posix.signal cimport SA_NODEFER, SA_ONSTACK, SA_SIGINFO, sigaction, sigaction_t, siginfo_t
from posix.unistd cimport close, ftruncate, getpid, lseek, pread, usleep, write


cdef extern from "<sys/file.h>" nogil:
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
    int flock(int descriptor, int operation)
    enum: LOCK_EX, LOCK_NB, LOCK_UN
    int swap "__sync_lock_test_and_set"(int *flag, int value)
    void clear "__sync_lock_release"(int *flag)


cdef extern from "<poll.h>" nogil:
    struct pollfd:
        int fd
        short events
        short revents
    int poll(pollfd *descriptors, unsigned long count, int timeout)
    enum: POLLOUT


cdef enum:
    # faulthandler stops at 100 threads of 100 frames, each of about 1,000 characters at most.
    LONGEST_DUMP = 1 << 24
    PATIENCE_IN_MS = 1000
    LINGER_IN_MS = 200


ctypedef struct Route:
    int file
    int target
    bint is_shared
    long owner
    sigaction_t earlier


cdef Route[32] routes
# A handler may run on a small spare stack.
cdef char[65536] text
cdef int text_is_in_use = 0
cdef int patience = 0


def gather_dumps(numbers, int target, bint is_shared=False):
    cdef sigaction_t action, current
    cdef int number, file = -1
    cdef rlimit limit
    # `ulimit -f` holds for a file in memory too.
    if getrlimit(RLIMIT_FSIZE, &limit) == 0 and limit.rlim_cur >= LONGEST_DUMP:
        file = make_memory_file()
    if file < 0:
        return target, lambda: None
    memset(&action, 0, sizeof(action))
    action.sa_sigaction = pass_on
    action.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK
    for number in numbers:
        routes[number] = Route(file, target, is_shared, getpid(), routes[number].earlier)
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
    global patience
    cdef Route *route = &routes[number]
    # A second SIGTERM is fatal at once. A second thread that crashes waits for the first's dump.
    if number == SIGTERM:
        sigaction(number, &route.earlier, NULL)
    patience = PATIENCE_IN_MS
    while swap(&text_is_in_use, 1) and wait():
        pass
    if lseek(route.file, 0, SEEK_END) > 0:
        # A child that has only just been forked shares the file, but is no rank.
        if getpid() == route.owner and route.is_shared:
            copy_in_turn(route)
        elif getpid() == route.owner:
            copy(route)
        ftruncate(route.file, 0)
        lseek(route.file, 0, SEEK_SET)
    clear(&text_is_in_use)
    sigaction(number, &route.earlier, NULL)
    raise_(number)


cdef void copy_in_turn(Route *route) noexcept nogil:
    # A terminal takes a long text in pieces.
    while flock(route.target, LOCK_EX | LOCK_NB) < 0 and errno == EAGAIN and wait():
        pass
    copy(route)
    flock(route.target, LOCK_UN)
    # The launcher kills every rank once one has ended, and the others may not have had their turn.
    usleep(LINGER_IN_MS * 1000)


cdef void copy(Route *route) noexcept nogil:
    cdef long size, done = 0
    cdef pollfd writable = pollfd(route.target, POLLOUT, 0)
    # A write would block on a pipe whose reader has stalled.
    while poll(&writable, 1, 0) == 0:
        if not wait():
            return
    while True:
        size = pread(route.file, text, sizeof(text), done)
        if size <= 0:
            return
        size = write(route.target, text, size)
        if size > 0:
            done += size
        elif errno not in (EAGAIN, EINTR) or not wait():
            return


cdef bint wait() noexcept nogil:
    """Pause, and return whether to try again. A stalled reader must not keep a rank alive."""
    global patience
    patience -= 1
    usleep(1000)
    return patience > 0
