import time

from checking import until

import pypilot as pi

with pi.Farm() as farm:
    until(farm.submit(time.sleep, 600).running)
    raise KeyError("a bug on MAIN")
