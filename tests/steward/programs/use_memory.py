"""Usage: MEBIBYTES MARK. Uses that much memory, unless an earlier run has left the file MARK."""

import os
import sys

mebibytes, mark = sys.argv[1:]
if not os.path.exists(mark):
    open(mark, "w").close()
    held = b"x" * (int(mebibytes) << 20)
