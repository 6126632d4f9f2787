import os
import time

import pypilot as pi

with open("starts", "a") as file:
    file.write("x")


def look():
    print("from the child")
    return os.getpid(), [name for name in os.environ if name.startswith(("PMI", "OMPI_"))]


with pi.Farm(timeout=0.7, initializer=time.sleep, initargs=[0.9]) as farm:
    pid, variables = farm.submit(look).result()
    assert not variables and farm.submit(os.getpid).result() == pid
print("the end")
