"""Usage: MEBIBYTES MARK. Uses that much memory, unless an earlier run has left the file MARK."""

import os
import sys
import time

mebibytes, mark = sys.argv[1:]
if not os.path.exists(mark):
    open(mark, "w").close()
    held = b"x" * (int(mebibytes) << 20)
    # Estimates weigh each task by its time, and a stall must not let the small ones outweigh this.
    time.sleep(0.3 if mebibytes == "20" else 0)
