"""A serial program, with a trace and a farm, where Python lacks what only Unix has."""

import os
import signal
import sys

sys.modules.update(fcntl=None, resource=None)
for name in ("fork", "register_at_fork", "sched_getaffinity", "sched_yield"):
    delattr(os, name)
for name in ("setitimer", "getitimer", "SIGALRM", "SIGUSR1", "SIGUSR2", "SIGHUP", "SIGQUIT"):
    delattr(signal, name)

import pypilot as pi  # noqa: E402

for services in ("", "jc"):
    pilot = pi.configure(services=services)
    total = pilot.reducer([], pi.MAIN)
    assert pilot.run(lambda total: total.reduce("%+/d", own=3), total) == 3
    assert services or "numpy" not in sys.modules
with pi.Farm() as farm:
    print(list(farm.map(abs, [-1, -2])))
