"""Whatever a task does, it is named and the others return."""

import json
import sys

import psutil
import pytest

from tests import support
from tests.farm.conftest import program

TABLE = """
    import ctypes, json, resource

    def strike(fault):
        if fault == "raise":
            raise ValueError("struck")
        if fault == "exit":
            sys.exit(3)
        if fault == "hard exit":
            os._exit(0)
        if fault == "segfault":
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            ctypes.string_at(0)
        if fault == "hang":
            time.sleep(600)
        if fault == "memory":
            b"x" * (300 * 2**20)

    class Trap:
        def __init__(self, fault, when):
            self.fault, self.when = fault, when
        def __reduce__(self):
            if self.when == "pickle":
                strike(self.fault)
            return strike, (self.fault,)

    def task(number, fault=None, stage=None, trap=None):
        if stage == "run":
            strike(fault)
        if stage and stage.endswith("result"):
            return Trap(fault, stage.split()[0])
        return number

    options, cells = json.loads(sys.argv[1])
    with pi.Farm(**options) as farm:
        calls = []
        for fault, stage in cells:
            calls += [(len(calls) + i, None, None, None) for i in range(50)]
            trap = Trap(fault, stage.split()[0]) if stage.endswith("task") else None
            calls.append((len(calls), fault, stage, trap))
        calls.append((len(calls), None, None, None))
        results = farm.map(task, *zip(*calls))
        for number, fault, stage, _ in calls:
            if fault is None:
                assert next(results) == number
            else:
                error = raised(pi.TaskError, next, results)
                assert error.input[0] == number and f"task({number}, " in str(error)
                print(json.dumps([error.outcome, type(error.__cause__).__name__, str(error)]))
"""
EXPECTED = {
    "raise": ("error", "ValueError", "ValueError: struck"),
    "exit": ("error", "SystemExit", "SystemExit: 3"),
    "hard exit": ("crash", "NoneType", "exited with status 0"),
    "segfault": ("crash", "NoneType", "killed by SIGSEGV"),
    "hang": ("timeout", "NoneType", "longer than the timeout"),
    "memory": ("memory", "NoneType", "over the memory limit of 200 MiB"),
}
ON_THE_WORKER = ["unpickle task", "run", "pickle result"]
ON_MAIN = ["pickle task", "unpickle result"]


def check_table(passes, ranks, options, faults, stages):
    cells = [(fault, stage) for fault in faults for stage in stages]
    outcome = passes(TABLE, json.dumps([options, cells]), ranks=ranks)
    rows = [json.loads(line) for line in outcome.stdout.splitlines()[:-1]]
    for (fault, stage), (kind, cause, text) in zip(cells, rows, strict=True):
        assert (kind, cause) == EXPECTED[fault][:2], (fault, stage, text)
        assert EXPECTED[fault][2] in text
        if fault not in ("hard exit", "memory"):
            assert "in strike" in text


@pytest.mark.parametrize("isolate", [False, True])
def test_exceptions_at_every_stage(passes, ranks, isolate):
    check_table(passes, ranks, {"isolate": isolate}, ["raise", "exit"], ON_THE_WORKER + ON_MAIN)


def test_crashes_and_overruns_at_every_stage(passes, ranks):
    faults = ["hard exit", "segfault", "memory"]
    check_table(passes, ranks, {"memory": "200M"}, faults, ON_THE_WORKER)


@pytest.mark.parametrize("ranks", [pytest.param(None, marks=pytest.mark.long), 3])
def test_hangs_at_every_stage(passes, ranks):
    check_table(passes, ranks, {"timeout": 0.7}, ["hang"], ON_THE_WORKER)


def test_an_error_tells_its_story(passes, ranks):
    passes(
        """
        import threading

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
        """,
        ranks=ranks,
    )


def test_retries_go_to_another_worker(passes):
    passes(
        """
        def task(x, bad):
            assert os.getpid() != bad
            time.sleep(0.002)
            return x

        with pi.Farm(retries=1) as farm:
            def meet(x):
                Path(str(x)).touch()
                wait_for(str(1 - x))
                return os.getpid()
            bad, _ = farm.map(meet, [0, 1])
            assert list(farm.map(task, range(50), [bad] * 50)) == list(range(50))
        """,
        ranks=3,
    )


def test_an_uncaught_task_error_lets_the_others_finish(launch, ranks, tmp_path):
    outcome = launch(
        program("""
        def task(x):
            Path(f"{1 / x}.done").touch()

        with pi.Farm() as farm:
            list(farm.map(task, (x for x in range(700))))
        """),
        ranks=ranks,
    )
    assert outcome.status == 1
    assert "TaskError: task task(0) failed" in outcome.stderr
    assert len(list(tmp_path.glob("*.done"))) == 699


@pytest.mark.parametrize("isolate", [False, True])
def test_a_failed_initializer_is_the_cause_of_every_failure(passes, isolate):
    passes(
        f"""
        with pi.Farm(initializer=int, initargs=["x"], isolate={isolate}) as farm:
            for future in [farm.submit(abs, x) for x in range(5)]:
                assert "(in the initializer)" in str(future.exception())
                assert isinstance(future.exception().__cause__, ValueError)
        """,
        ranks=3,
    )


@pytest.mark.long
def test_the_child_is_fresh_and_its_start_is_not_timed(passes, tmp_path):
    outcome = passes(
        """
        with open("starts", "a") as file:
            file.write("x")

        def look():
            print("from the child")
            return os.getpid(), [name for name in os.environ if name.startswith(("PMI", "OMPI_"))]

        with pi.Farm(timeout=0.7, initializer=time.sleep, initargs=[0.9]) as farm:
            pid, variables = farm.submit(look).result()
            assert not variables and farm.submit(os.getpid).result() == pid
        """,
        ranks=2,
    )
    assert (tmp_path / "starts").read_text() == "xx"
    assert "from the child" in outcome.stdout


def test_no_child_outlives_a_killed_job(tmp_path, ranks):
    source = program("""
        import subprocess

        def task():
            grandchild = subprocess.Popen(["sleep", "600"], start_new_session=True)
            print(os.getpid(), grandchild.pid, flush=True)
            grandchild.wait()

        with pi.Farm(isolate=True) as farm:
            farm.submit(task).result()
        """)
    job = support.start([sys.executable, "-c", source], ranks=ranks, cwd=tmp_path)
    children = [psutil.Process(int(pid)) for pid in job.stdout.readline().split()]
    assert len(children) == 2
    job.kill()
    support.finish(job)
    _, alive = psutil.wait_procs(children, timeout=10)
    assert not [child for child in alive if child.status() != psutil.STATUS_ZOMBIE]
