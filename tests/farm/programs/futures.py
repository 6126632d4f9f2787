import concurrent.futures as cf
import itertools
from pathlib import Path

from checking import raised, until, wait_for

import pypilot as pi

with pi.Farm() as farm:
    assert isinstance(farm, cf.Executor) and farm.is_main
    assert farm.submit(dict, fn=1, self=2).result() == {"fn": 1, "self": 2}
    assert list(farm.map(pow, [2, 3, 4], itertools.count(), chunksize=5)) == [1, 3, 16]
    assert list(farm.map(abs, [])) == []

    blockers = [farm.submit(wait_for, "go") for _ in range(farm.workers)]
    until(lambda: all(future.running() for future in blockers))
    cancelled, kept = farm.submit(Path("ran").touch), farm.submit(abs, -1)
    assert cancelled.cancel() and not blockers[0].cancel()
    raised(TimeoutError, kept.result, 0.01)
    raised(TimeoutError, next, farm.map(Path.touch, [Path("ran")], timeout=0.01))
    assert not cf.wait([kept], timeout=0.01).done
    Path("go").touch()
    assert len(list(cf.as_completed([*blockers, cancelled, kept]))) == farm.workers + 2
    raised(cf.CancelledError, cancelled.result)

    assert all(farm.submit(abs, -x).result(30) == x for x in range(500))

    chain = []

    def extend(future):
        chain.append(future.result())
        if len(chain) < 20:
            farm.submit(lambda x: x + 1, chain[-1]).add_done_callback(extend)

    farm.submit(int).add_done_callback(extend)
    until(lambda: len(chain) == 20)
    assert chain == list(range(20))

    blockers = [farm.submit(wait_for, "end") for _ in range(farm.workers)]
    until(lambda: all(future.running() for future in blockers))
    waiting = farm.submit(Path("ran").touch)
    mapped = farm.map(Path.touch, [Path("ran")])
    farm.shutdown(wait=False, cancel_futures=True)
    raised(RuntimeError, farm.submit, int)
    raised(RuntimeError, farm.map, int, [])
    assert waiting.cancelled()
    raised(cf.CancelledError, next, mapped)
    Path("end").touch()
assert all(future.result(0) is None for future in blockers)
assert not Path("ran").exists()
print("the end")
