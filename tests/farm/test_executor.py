"""The farm as a `concurrent.futures.Executor`."""

import sys

import pytest

import pypilot as pi
from tests import support
from tests.farm.conftest import program


def test_futures_behave_as_the_standard_library_says(passes, ranks):
    outcome = passes(
        """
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
        """,
        ranks=ranks,
    )
    assert outcome.stderr == ""


def test_map_is_lazy_but_skips_nothing(passes, ranks):
    outcome = passes(
        """
        import sqlite3

        def broken_input():
            yield 1
            raise KeyError("input")

        def log(x):
            with open("log", "a") as file:
                print(x, file=file)
            return 1 / x

        with pi.Farm() as farm:
            counter = itertools.count()
            endless = farm.map(abs, counter)
            assert list(itertools.islice(endless, 50_000)) == list(range(50_000))
            assert next(counter) < 90_000
            endless.close()

            counter = itertools.count()
            limited = farm.map(abs, counter, buffersize=4)
            assert next(limited) == 0 and next(counter) <= 8
            limited.close()

            rows = sqlite3.connect(":memory:").execute("VALUES (1), (2)")
            assert list(farm.map(str, farm.map(sum, rows))) == ["1", "2"]

            results = farm.map(abs, broken_input())
            assert next(results) == 1
            raised(KeyError, next, results)

            results = farm.map(lambda x: 1 // x, [1, 0, -1])
            assert next(results) == 1
            raised(pi.TaskError, next, results)
            assert list(results) == [-1]

            farm.map(log, (x for x in range(2000)))
            late = farm.map(abs, (x for x in range(3000)))
            assert next(late) == 0
        assert list(late) == list(range(1, 3000))
        assert sorted(map(int, Path("log").read_text().split())) == list(range(2000))
        """,
        ranks=ranks,
    )
    assert "1 failed in a map whose results were not read. First, task log(0)" in outcome.stderr


@pytest.mark.long
def test_map_bounds_large_inputs_and_large_results(passes):
    passes(
        """
        from pypilot._measure.meter import Meter

        with pi.Farm() as farm:
            meter = Meter()
            before = meter.lap()[1]
            assert sum(farm.map(len, (b"x" * 2**20 for _ in range(400)))) == 400 * 2**20
            results = farm.map(lambda size: b"x" * size, [2**20] * 400)
            time.sleep(0.5)
            assert sum(map(len, results)) == 400 * 2**20
            assert meter.lap()[1] - before < 200 * 2**20
        """,
        ranks=3,
    )


def test_long_tasks_hidden_among_short_ones_run_side_by_side(passes):
    passes(
        """
        def meet(x):
            if x in (5000, 5001):
                Path(f"at {x}").touch()
                wait_for(f"at {10001 - x}")
            return x

        def stall(x):
            if x == 5000:
                wait_for("earlier results seen")
            return x

        with pi.Farm() as farm:
            assert list(farm.map(meet, range(10_000))) == list(range(10_000))
            for x in farm.map(stall, range(10_000)):
                if x == 4999:
                    Path("earlier results seen").touch()
        """,
        ranks=3,
    )


@pytest.mark.long
def test_idle_workers_are_no_deadlock_and_cost_little(passes):
    passes(
        """
        with pi.Farm() as farm:
            end = time.monotonic() + 3
            while time.monotonic() < end:
                pass
            before = time.process_time()
            farm.submit(time.sleep, 3).result()
            assert time.process_time() - before < 0.6
        """,
        ranks=3,
    )


def test_run_returns_on_every_rank_and_blocks_may_follow(launch, ranks):
    outcome = launch(
        program("""
        for power in (2, 3):
            farm = pi.Farm()
            total = farm.run(lambda farm: sum(farm.map(lambda x: x**power, range(4))))
            os.write(1, f"{farm.is_main} {total}\\n".encode())
        with pi.Farm():
            pass
        with pi.Farm():
            print("entered")
        """),
        ranks=ranks,
    )
    others = ["False None"] * (4 if ranks else 0)
    assert sorted(outcome.stdout.splitlines()) == [*others, "True 14", "True 36", "entered"]
    assert (outcome.status, outcome.stderr) == (0, "")


def test_it_runs_on_part_of_an_mpi4py_program(passes):
    passes(
        """
        from mpi4py import MPI

        world = MPI.COMM_WORLD
        farm = pi.Farm(comm=world.Split(world.rank > 0))
        ranks = farm.run(lambda farm: set(farm.map(lambda _: MPI.COMM_WORLD.rank, range(9))))
        assert world.allgather(ranks) == [{0}, {2}, None]
        """,
        ranks=3,
    )


def test_a_callback_that_waits_is_told_so(passes):
    passes("""
        with pi.Farm() as farm:
            errors = []
            first, second = farm.submit(wait_for, "go"), farm.submit(wait_for, "end")
            first.add_done_callback(lambda _: errors.append(raised(pi.PilotError, second.result)))
            Path("go").touch()
            until(lambda: errors)
            Path("end").touch()
        assert "callback" in str(errors[0])
        """)


def test_a_failure_on_main_does_not_wait_for_tasks(launch, ranks):
    outcome = launch(
        program("""
        with pi.Farm() as farm:
            until(farm.submit(time.sleep, 600).running)
            raise KeyError("a bug on MAIN")
        """),
        ranks=ranks,
    )
    assert outcome.status != 0
    assert "a bug on MAIN" in outcome.stderr


@pytest.mark.parametrize(
    ("last_line", "status"), [("sys.exit()", 0), ("farm.map(abs, (1 / x for x in [1, 0]))", 1)]
)
def test_other_ways_out_of_the_block_skip_nothing(launch, tmp_path, last_line, status):
    source = f"""
        with pi.Farm() as farm:
            farm.submit(time.sleep, 0.2)
            farm.submit(Path("ran").touch)
            {last_line}
        """
    outcome = launch(program(source))
    assert outcome.status == status and (tmp_path / "ran").exists()
    assert ("ZeroDivisionError" in outcome.stderr) == bool(status)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"retries": -1}, "retries must be at least 0"),
        ({"retries": 1.5}, "retries must be an integer"),
        ({"timeout": 0}, "timeout: 0 is not a duration"),
        ({"memory": "lots"}, "memory: 'lots' is not a size"),
        ({"workers": 0}, "workers must be at least 1"),
        ({"seed": 0.5}, "seed must be an integer"),
        ({"max_tasks_per_child": 0}, "max_tasks_per_child must be at least 1"),
        ({"initializer": 3}, "initializer must be callable"),
    ],
)
def test_bad_options_are_named(options, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        pi.Farm(**options)


def test_a_farm_must_be_started():
    with pytest.raises(pi.PilotError, match="has not been started"):
        pi.Farm().submit(int)


def test_the_example_runs_and_resumes(tmp_path):
    command = [sys.executable, support.ROOT / "examples" / "farm_sweep.py"]
    first = support.run(command, ranks=3, cwd=tmp_path)
    again = support.run(command, cwd=tmp_path)
    assert (first.status, again.status) == (0, 0), first.stderr + again.stderr
    assert first.stdout == again.stdout
    assert first.stdout.startswith("no answer for 2.0: ValueError")
    assert first.stdout.endswith("chaos begins at 3.570\n")
    assert "farm: 50 done (50 from the journal), 1 failed" in again.stderr.replace(" of 51", "")


def test_tasks_that_come_back_from_a_batch_can_be_cancelled(passes, ranks):
    passes(
        """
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
            assert futures[-1].cancel() and cf.wait(futures[-1:], timeout=0).done
            farm.shutdown(wait=False, cancel_futures=True)
            Path("go").touch()
        assert begun() == farm.workers == sum(not future.cancelled() for future in futures)
        """,
        ranks=ranks,
    )


def test_one_process_is_like_many(passes, ranks):
    passes(
        """
        import decimal

        def lead(farm):
            assert len(str(farm.submit(lambda: 1 / decimal.Decimal(3)).result())) == 52
            assert "only the program on MAIN" in str(farm.submit(nested).exception(30))
            error = farm.submit(lambda: (x for x in [])).exception()
            assert "cannot pickle 'generator'" in error.traceback and "_farm" not in error.traceback

        def nested():
            return pool.submit(int).result()

        decimal.getcontext().prec = 50
        pool = pi.Farm()
        pool.run(lead)
        """,
        ranks=ranks,
    )
