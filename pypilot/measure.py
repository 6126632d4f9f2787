"""Measure and limit whole process trees.

    with Supervisor() as supervisor:
        usage = supervisor.run(["./simulate"], limits=Limits(memory=parse_size("2G")))

Complete on Linux. Elsewhere CPU time, the largest process's peak and the time limit work, but
bytes and virtual memory are not seen, a memory limit is refused, and a command's descendants
are killed only when the Supervisor closes or its process dies.
"""

from pypilot._base.units import parse_duration, parse_size
from pypilot._measure.supervisor import Limits, Supervisor, Usage

__all__ = ["Limits", "Supervisor", "Usage", "parse_duration", "parse_size"]
