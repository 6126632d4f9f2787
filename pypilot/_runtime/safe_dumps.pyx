"""The compiled twin of `safe_dumps.py`."""

import faulthandler
import os


cdef extern from *:
    """
    #ifdef __linux__
    #include <errno.h>
    #include <sched.h>
    #include <signal.h>
    #include <sys/wait.h>
    #include <unistd.h>

    static void (*dump)(int);

    static void give_up(int number) { _exit(1); }

    /* The reader has signal handlers of its own. */
    static int read_stacks(void *number) {
        struct sigaction action = {.sa_handler = give_up};
        sigset_t others;
        sigaction(SIGSEGV, &action, NULL);
        sigaction(SIGBUS, &action, NULL);
        sigaction(SIGALRM, &action, NULL);
        sigfillset(&others);
        sigdelset(&others, SIGSEGV);
        sigdelset(&others, SIGBUS);
        sigdelset(&others, SIGALRM);
        sigprocmask(SIG_SETMASK, &others, NULL);
        alarm(2);
        dump(*(int *)number);
        _exit(0);
    }

    /* Its end sends no SIGCHLD, and the program's own calls of wait() do not see it. */
    static void start_reader(int number) {
        _Alignas(16) char stack[1 << 16];
        int saved = errno;
        int flags = CLONE_VM | CLONE_VFORK | CLONE_FILES;
        pid_t reader = clone(read_stacks, stack + sizeof stack, flags, &number);
        if (reader > 0) waitpid(reader, NULL, __WCLONE);
        errno = saved;
    }

    static void move_to_reader(int number) {
        struct sigaction action = {.sa_handler = start_reader, .sa_flags = SA_RESTART}, old;
        sigfillset(&action.sa_mask);
        sigaction(number, NULL, &old);
        dump = old.sa_handler;
        sigaction(number, &action, NULL);
    }
    #else
    static void move_to_reader(int number) { signal(number, SIG_IGN); }
    #endif
    """
    void move_to_reader(int number)


def dump_on_signal(int number, int target):
    faulthandler.register(number, target)
    move_to_reader(number)
    os.register_at_fork(after_in_child=lambda: faulthandler.unregister(number))
