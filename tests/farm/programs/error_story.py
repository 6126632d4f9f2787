import threading
import types

import pypilot as pi


class Mine(Exception):
    pass


class Awkward(Exception):
    def __init__(self, a, b):
        super().__init__(a + b)


def fail(kind, *, words=()):
    raise kind(*words)


class Guarded:
    guard = threading.Lock()


lock = threading.Lock()
counter = types.SimpleNamespace(step=1, source=(n for n in range(3)))
with pi.Farm(retries=2) as farm:
    error = farm.submit(fail, Mine, words=["no"]).exception()
    assert isinstance(error, pi.TaskError) and type(error.__cause__) is Mine
    assert (error.input, error.keywords, error.attempts) == ((Mine,), {"words": ["no"]}, 3)
    assert error.worker in (["worker 1", "worker 2"] if farm.workers > 1 else ["MAIN"])
    assert f"failed on {error.worker}, the last of 3 attempts: Mine: no" in str(error)
    assert "raise kind(*words)" in error.traceback

    error = farm.submit(fail, Awkward, words="ab").exception()
    assert error.__cause__ is None and "Awkward: ab" in error.traceback
    assert "pickling its function" in str(farm.submit(lock.acquire).exception())

    assert farm.submit(lambda: lock.locked()).result() is False
    assert type(farm.submit(Guarded).result()) is Guarded
    late_lock = threading.Lock()
    error = farm.submit(lambda: late_lock.locked()).exception()
    assert "'late_lock' could not be sent from MAIN" in str(error)
    counter.step = 2
    step = farm.submit(lambda: counter.step)
    if farm.workers > 1:
        assert "global 'counter' could not be sent" in str(step.exception())
    else:
        assert step.result() == 2
print("the end")
