import tracemalloc

import pypilot as pi

with pi.Farm(journal="job.db") as farm:
    tracemalloc.start()
    results = farm.map(bytes, [2**20] * 150)
    assert farm.submit(int).result() == 0
    assert sum(map(len, results)) == 150 * 2**20
    print(tracemalloc.get_traced_memory()[1] // 2**20)
print("the end")
