"""Waits for the signal argv[1], and then asks to be run again. The next run ends at once."""

import signal
import sys
import time
from pathlib import Path

ready = Path(f"{sys.argv[1]}.ready")
if ready.exists():
    print("resumed")
else:
    signal.signal(signal.Signals[f"SIG{sys.argv[1]}"], lambda *_: sys.exit(85))
    ready.touch()
    for _ in range(600):  # Python can miss a signal that comes just before one long sleep.
        time.sleep(0.1)
