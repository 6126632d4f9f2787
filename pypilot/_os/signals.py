"""Signals: their names, the pipe through which they wake a loop, and death with the parent."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal  # The same functions, without the enums that are slow to load.

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def signal_name(number: int) -> str:
    from signal import Signals

    return Signals(number).name if number in set(Signals) else f"signal {number}"


def shell_status(returncode: int) -> int:
    """Return the status that a shell gives for a code that is negative after a signal."""
    return returncode if returncode >= 0 else 128 - returncode


class WakeupPipe:
    """Receives the number of each signal that has a Python handler. Only the main thread may
    make or close one."""

    def __init__(self) -> None:
        self._reader, self._writer = os.pipe()
        for descriptor in (self._reader, self._writer):
            os.set_blocking(descriptor, False)
        self._previous = signal.set_wakeup_fd(self._writer, warn_on_full_buffer=False)
        self.displaces_another = self._previous != -1

    def fileno(self) -> int:
        return self._reader

    def take(self) -> bytes:
        """Return the signals that have come since the last call. Never waits."""
        try:
            return os.read(self._reader, 256)
        except BlockingIOError:
            return b""

    def close(self) -> None:
        signal.set_wakeup_fd(self._previous)
        os.close(self._reader)
        os.close(self._writer)


def wake_only_for_children() -> WakeupPipe:
    """Block every signal but SIGCHLD, for a helper that shares a process group with its child."""
    wakeups = WakeupPipe()
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, signal.valid_signals() - {signal.SIGCHLD})
    return wakeups


def die_with_parent(number: int) -> None:
    """On Linux, get this signal when the thread that started this process ends."""
    _prctl(_PR_SET_PDEATHSIG, number)


def adopt_orphans() -> None:
    """On Linux, become the parent of each descendant whose own parent ends."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


if sys.platform == "linux":
    # `ctypes` itself takes longer to load than a helper process takes to start.
    import _ctypes

    class _Function(_ctypes.CFuncPtr):
        _flags_ = _ctypes.FUNCFLAG_CDECL

    _prctl = _Function(_ctypes.dlsym(_ctypes.dlopen(None), "prctl"))  # type: ignore
else:

    def _prctl(option: int, value: int) -> None:
        pass
