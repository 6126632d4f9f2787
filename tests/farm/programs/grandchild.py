import os
import subprocess

import pypilot as pi


def task():
    grandchild = subprocess.Popen(["sleep", "600"], start_new_session=True)
    print(os.getpid(), grandchild.pid, flush=True)
    grandchild.wait()


with pi.Farm(isolate=True) as farm:
    farm.submit(task).result()
