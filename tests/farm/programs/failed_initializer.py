import sys

import pypilot as pi

with pi.Farm(initializer=int, initargs=["x"], isolate=sys.argv[1] == "True") as farm:
    for future in [farm.submit(abs, x) for x in range(5)]:
        assert "(in the initializer)" in str(future.exception())
        assert isinstance(future.exception().__cause__, ValueError)
print("the end")
