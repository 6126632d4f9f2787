import os
import time

shared = b"x" * (60 << 20)
ready, tell = os.pipe()
hold, release = os.pipe()
for _ in range(2):
    if not os.fork():
        os.close(release)
        own = b"y" * (30 << 20)
        os.write(tell, b".")
        os.read(hold, 1)
        os._exit(0)
os.read(ready, 1), os.read(ready, 1)
time.sleep(1)
