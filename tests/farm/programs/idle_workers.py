import time

import pypilot as pi

with pi.Farm() as farm:
    end = time.monotonic() + 3
    while time.monotonic() < end:
        pass
    before = time.process_time()
    farm.submit(time.sleep, 3).result()
    assert time.process_time() - before < 0.6
print("the end")
