import time

import pypilot as pi
from pypilot._measure.meter import Meter

with pi.Farm() as farm:
    meter = Meter()
    before = meter.lap()[1]
    assert sum(farm.map(len, (b"x" * 2**20 for _ in range(400)))) == 400 * 2**20
    results = farm.map(lambda size: b"x" * size, [2**20] * 400)
    time.sleep(0.5)
    assert sum(map(len, results)) == 400 * 2**20
    assert meter.lap()[1] - before < 200 * 2**20
print("the end")
