"""Measures a stretch of this process's own work."""

import contextlib
import time
from pathlib import Path

from pypilot._os import procfs

try:
    import resource
except ImportError:
    _HAS_USAGE = False
else:
    _HAS_USAGE = True

_WORTH_RESETTING = 2**20


class Meter:
    """CPU time and peak memory of this process, lap by lap.

    All threads count, and so do children that were waited for. On Linux a lap resets the
    kernel's record of the process's peak; elsewhere the peak is that of its whole life. Where
    Python has no `resource` module, children do not count and the peak is 0, for unknown.
    """

    def __init__(self) -> None:
        self._cpu = 0.0
        self._faults = -1
        self._resident = self._largest_child = 0
        self.lap()

    def lap(self) -> tuple[float, int]:
        """Return the CPU seconds and the peak resident bytes since the last lap."""
        if not _HAS_USAGE:
            before, self._cpu = self._cpu, time.process_time()
            return self._cpu - before, 0
        own = resource.getrusage(resource.RUSAGE_SELF)
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu = own.ru_utime + own.ru_stime + children.ru_utime + children.ru_stime
        spent, self._cpu = cpu - self._cpu, cpu
        peak = self._resident
        # Memory grows only through page faults, so most short tasks need no look at /proc.
        if (faults := own.ru_minflt + own.ru_majflt) != self._faults:
            self._faults = faults
            peak = self._take_peak() or own.ru_maxrss * procfs.MAXRSS_UNIT
            self._resident = self._resident or peak
        if children.ru_maxrss > self._largest_child:
            self._largest_child = children.ru_maxrss
            peak = max(peak, children.ru_maxrss * procfs.MAXRSS_UNIT)
        return spent, peak

    def _take_peak(self) -> int:
        status = procfs.read("/proc/self/status")
        peak, self._resident = procfs.size(status, b"VmHWM"), procfs.size(status, b"VmRSS")
        if peak > self._resident + _WORTH_RESETTING:
            with contextlib.suppress(OSError):
                Path("/proc/self/clear_refs").write_bytes(b"5")
        return peak
