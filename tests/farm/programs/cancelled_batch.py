import concurrent.futures as cf
from pathlib import Path

from checking import until, wait_for

import pypilot as pi


def task(x):
    if x < 0:
        Path(f"began {x}").touch()
        wait_for("go")


def begun():
    return len(list(Path().glob("began *")))


with pi.Farm() as farm:
    list(farm.map(task, range(3000)))
    gates = [farm.submit(wait_for, "queued") for _ in range(farm.workers)]
    futures = [farm.submit(task, -1 - x) for x in range(40)]
    Path("queued").touch()
    until(lambda: begun() == farm.workers == sum(f.running() for f in futures))
    # The batches' sizes depend on timing, so even the last task may be the first of one.
    waiting = [future for x, future in enumerate(futures) if not Path(f"began {-1 - x}").exists()]
    assert waiting[-1].cancel() and cf.wait(waiting[-1:], timeout=0).done
    farm.shutdown(wait=False, cancel_futures=True)
    Path("go").touch()
assert begun() == farm.workers == sum(not future.cancelled() for future in futures)
print("the end")
