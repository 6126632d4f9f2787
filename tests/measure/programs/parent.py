"""Exits with 85 if SIGTERM has come by the time that the first of many children ends."""

import os
import signal
import sys

signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
for _ in range(75):
    os.posix_spawnp("sleep", ["sleep", "99"], os.environ, setsigmask=())
with open(sys.argv[1], "w") as ready:
    print(os.getpid(), file=ready)
os.wait()
os._exit(85 if signal.SIGTERM in signal.sigpending() else 1)
