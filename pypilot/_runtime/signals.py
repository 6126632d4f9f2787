"""Makes crashes, SIGTERM, Ctrl-C and an exit from C leave a report."""

import contextlib
import faulthandler
import os
import signal
import threading
import time
from collections.abc import Callable
from types import FrameType

from pypilot._os.signals import WakeupPipe, die_with_parent
from pypilot._runtime.output import real_stderr
from pypilot._runtime.whole_dumps import gather_dumps
from pypilot._transport.environment import open_launchers_stderr

# An alarm that is further off is a guard against hanging, and no part of the program's logic.
_FURTHEST_ALARM = 10.0
_INTERRUPT_PATIENCE = 0.5
_FAULT_TOLERANCE = "OMPI_MCA_mpi_ft_enable"
# These are the signals that `faulthandler.enable` takes.
_CRASHES = ("SIGSEGV", "SIGFPE", "SIGABRT", "SIGBUS", "SIGILL")


class Signals:
    """Takes over only what the program has left at its default, and gives it back."""

    def __init__(self, watch_interrupts: bool) -> None:
        self._undo = contextlib.ExitStack()
        self._undo_in_any_thread = contextlib.ExitStack()
        self._wakeups: WakeupPipe | None = None
        self._interrupts_seen = 0
        self._interrupts_handled = 0
        self._unhandled_since: float | None = None
        self._exit_watches = contextlib.ExitStack()
        is_default = signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
        self._dumps_on_sigterm = is_default and hasattr(faulthandler, "register")
        stderr = real_stderr()
        if not faulthandler.is_enabled():
            crashes = [getattr(signal, name) for name in _CRASHES if hasattr(signal, name)]
            dumps, stop_gathering = gather_dumps(crashes, stderr)
            self._undo.callback(stop_gathering)
            faulthandler.enable(dumps)
            self._undo.callback(faulthandler.disable)
        if self._dumps_on_sigterm:
            self._dump_on_sigterm(stderr)
        is_default = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if watch_interrupts and is_default and _in_main_thread():
            self._watch_interrupts()

    def watch_c_exit(self, on_exit: Callable[[int], None]) -> None:
        from pypilot._runtime.c_exit import watch_c_exit

        self._exit_watches.callback(watch_c_exit(on_exit))

    def watch_os_exit(self, on_exit: Callable[[int], None]) -> None:
        from pypilot._runtime.c_exit import watch_os_exit

        self._exit_watches.callback(watch_os_exit(on_exit))

    def end_with_launcher(self) -> None:
        """Under Open MPI's --with-ft, the launcher leaves a busy rank behind when a job fails."""
        if os.environ.get(_FAULT_TOLERANCE, "0") != "0":
            die_with_parent(signal.SIGKILL)

    def restore(self) -> None:
        self.prepare_for_abort()
        self._wakeups = None
        self._undo_in_any_thread.close()
        if _in_main_thread():
            self._undo.close()

    def prepare_for_abort(self) -> None:
        """MPI ends ranks with SIGTERM or `exit`, and words about that would bury the report."""
        self._exit_watches.close()
        # Unregistering puts back the default, which must not replace a handler set since.
        if self._dumps_on_sigterm and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            faulthandler.unregister(signal.SIGTERM)
        self._dumps_on_sigterm = False

    def interrupt_is_overdue(self) -> bool:
        """Return whether a long C call is keeping Ctrl-C from the main thread."""
        if self._wakeups is None:
            return False
        self._interrupts_seen += self._wakeups.take().count(signal.SIGINT)
        is_ours = signal.getsignal(signal.SIGINT) == self._on_interrupt
        if not is_ours or self._interrupts_handled:
            self._interrupts_seen = self._interrupts_handled = 0
        if not self._interrupts_seen:
            self._unhandled_since = None
            return False
        self._unhandled_since = self._unhandled_since or time.monotonic()
        return time.monotonic() > self._unhandled_since + _INTERRUPT_PATIENCE

    def _dump_on_sigterm(self, stderr: int) -> None:
        """A Python handler could not run during a long C call. This one is C's, and fatal."""
        direct = open_launchers_stderr()
        if direct:
            self._undo_in_any_thread.callback(os.close, direct)
        # If it is registered already, faulthandler would not put its handler in front again.
        faulthandler.unregister(signal.SIGTERM)
        dumps, stop_gathering = gather_dumps([signal.SIGTERM], direct or stderr, bool(direct))
        self._undo_in_any_thread.callback(stop_gathering)
        faulthandler.register(signal.SIGTERM, dumps, chain=True)

    def _watch_interrupts(self) -> None:
        signal.signal(signal.SIGINT, self._on_interrupt)
        self._undo.callback(self._restore_interrupts)
        wakeups = WakeupPipe()
        if wakeups.displaces_another:
            wakeups.close()
        else:
            self._wakeups = wakeups
            self._undo.callback(wakeups.close)

    def _restore_interrupts(self) -> None:
        if signal.getsignal(signal.SIGINT) == self._on_interrupt:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def _on_interrupt(self, number: int, frame: FrameType | None) -> None:
        self._interrupts_handled += 1
        raise KeyboardInterrupt


def seconds_to_alarm() -> float:
    """Return when a single alarm's handler will have run, if that is soon, and otherwise 0."""
    remaining, interval = signal.getitimer(signal.ITIMER_REAL)
    is_handled = callable(signal.getsignal(signal.SIGALRM))
    is_soon = 0 < remaining <= _FURTHEST_ALARM
    return remaining + 0.1 if is_handled and is_soon and not interval else 0


def mute_handlers() -> None:
    """Keep Ctrl-C, or the program's own handlers, from raising into the end of the job."""
    while True:
        try:
            for number in signal.valid_signals() if _in_main_thread() else ():
                if callable(signal.getsignal(number)):
                    signal.signal(number, lambda *_: None)
            return
        except BaseException:
            continue


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
