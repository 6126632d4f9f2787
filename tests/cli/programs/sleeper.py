import os
import time

print("pid", os.getpid(), flush=True)
for _ in range(3000):  # Python can miss a signal that comes just before one long sleep.
    time.sleep(0.1)
