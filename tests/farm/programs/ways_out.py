import sys
import time
from pathlib import Path

import pypilot as pi

with pi.Farm() as farm:
    farm.submit(time.sleep, 0.2)
    farm.submit(Path("ran").touch)
    if sys.argv[1] == "exit":
        sys.exit()
    farm.map(abs, (1 / x for x in [1, 0]))
