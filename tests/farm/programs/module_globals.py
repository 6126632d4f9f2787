import random

import library

import pypilot as pi

rng = random.Random()
with pi.Farm(initializer=library.start, isolate=True) as farm:
    assert farm.submit(library.reader()).result() == "started"
    farm.submit(lambda: rng.random())
print("the end")
