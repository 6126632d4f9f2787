import contextlib
import gc
import sys
import time
import weakref

import numpy as np

import pypilot as pi

pilot = pi.configure()


def work(array):
    with contextlib.suppress(SystemExit):
        sys.exit(2)


array = np.zeros(1)
reference = weakref.ref(array)
for _ in range(2):
    pilot.process(work, array)
    pilot.run(int)
    array, pilot = None, pi.configure()
pilot.process(work, None)
pilot.run(int)
if pilot.is_main:
    time.sleep(1.5)
    gc.collect()
    print(reference())
