"""Three processes compute, and none waits for another. Each notes the time that it really used."""

import os
import time

os.fork() or os.fork()
while time.process_time() < 0.5:
    pass
with open(f"used by {os.getpid()}", "w") as file:
    file.write(str(time.process_time()))
os._exit(0)
