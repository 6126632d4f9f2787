"""Tasks that teams run, and the ways in which they fail. The argument is the teams' size."""

import dataclasses
import logging
import os
import shutil
import sys
import time

import numpy as np
import pytest

import pypilot as pi

SIZE = int(sys.argv[1])


@dataclasses.dataclass
class Particle:
    x: float


def pass_particles():
    team, mine = pi.task().team, Particle(1.0)
    team.save("particles", mine)
    team.send([mine], (team.index + 1) % team.size)
    pending = team.begin_allreduce(mine, lambda a, b: Particle(a.x + b.x))
    assert pending.result() == Particle(team.size)
    assert team.load("particles") == team.broadcast(mine) == team.receive_any()[1][0] == mine
    return team.allgather(mine)


def total(x):
    team = pi.task().team
    logging.warning("member %d", team.index) if x == 0 else None
    value = team.allreduce(x * (team.index + 1))
    return value if team.index == 0 else open(os.devnull)


def go_wrong(how):
    team = pi.task().team
    last = team.index == team.size - 1
    if how == "once" and pi.task().attempt > 1:
        return team.allreduce(1)
    if how == "deadlock":
        team.receive((team.index + 1) % team.size)
    elif how == "returns early":
        return None if last else team.barrier()
    elif how == "unfinished":
        return bool(team.begin_barrier())
    elif last:
        time.sleep(0.02)
        raise ValueError(how)
    elif how == "large send":
        team.send(np.ones(100_000), team.size - 1)
    elif how == "timed":
        team.receive(team.size - 1, timeout=3600)
    elif how == "second error":
        try:
            team.receive_any(timeout=3600)
        finally:
            raise KeyError(how)
    elif how == "polls":
        while not team.has_data():
            time.sleep(0.01)
    elif how == "pending":
        team.begin_allreduce(np.ones(10)).result()
    return team.allreduce(np.ones(100_000))


def run_away(talks):
    team = pi.task().team
    team.barrier()
    open("running", "w").close()
    if talks == "timed":
        team.receive_any(timeout=3600 if team.size > 1 else 0.2)
    while talks or team.index == 0:
        team.barrier() if talks else time.sleep(0.01)
    team.barrier()


def draw(_):
    return pi.task().team.allgather(int(pi.task().rng.integers(2**40)))


def read(_):
    team = pi.task().team
    with open("runs", "a") as runs:
        runs.write("x" * (team.index == 0))
    if team.index == 0:
        os.mkdir("scratch")
        with open("scratch/mesh.tmp", "w") as mesh:
            mesh.write(str(time.time()))
    team.barrier()
    with open(f"part{team.index}" + ".txt") as part, open("scratch/mesh.tmp"):
        parts = team.allgather(os.listdir("scratch") and part.read())
    if team.index == 0:
        shutil.rmtree("scratch")
    return parts


def resume(state):
    team = pi.task().team
    alone = team.split(team.index)
    if saved := team.load("whole"):
        return saved, alone.load(f"member {team.index}")
    team.save("whole", state)
    alone.save(f"member {team.index}", team.index)
    raise ValueError("the first attempt")


def keep(x):
    if x < 1:
        pi.task().team.save("kept", x)
    return x


def through_mpi(_):
    return pi.task().team.communicator().allreduce(1)


with pi.Farm(ranks_per_task=2) as farm:
    assert list(farm.map(total, range(40))) == [x * sum(range(SIZE + 1)) for x in range(40)]
    assert farm.submit(pass_particles).result() == [Particle(1.0)] * SIZE
    ways = ["raises", "large send", "polls", "pending", "timed", "second error"]
    futures = {how: farm.submit(go_wrong, how) for how in [*ways, "deadlock", "unfinished"]}
    for how in ways:
        assert repr(futures[how].exception().__cause__) == repr(ValueError(how)), futures[how]
    stuck = futures["deadlock"].exception()
    assert type(stuck.__cause__) is pi.Deadlock and "receive" in str(stuck), stuck
    unfinished = futures["unfinished"].exception()
    assert "never finished" in str(unfinished)
    if SIZE > 1:
        early = farm.submit(go_wrong, "returns early").exception()
        assert "barrier" in str(early) and "team_tasks.py" in str(early), early
        assert "has returned from the task" in str(early) and "allreduce" not in str(early), early
    assert farm.options(retries=1).submit(go_wrong, "once").result() == SIZE
    assert farm.options(retries=1).submit(resume, "mine").result() == ("mine", 0)
    assert "another team has saved it" in str(farm.submit(resume, "other").exception())
    for talks in (False, True, "timed"):
        future = farm.submit(run_away, talks)
        while not os.path.exists("running"):
            time.sleep(0.01)
        assert future.stop() and future.exception().outcome == "stopped"
        os.remove("running")
    assert list(farm.map(through_mpi, range(4))) == [SIZE] * 4
    with pytest.raises(ValueError, match="no MPI"):
        farm.options(timeout=5)

draws, last = [], f"part{SIZE - 1}.txt"
for text in ("a", "a", "bb"):
    for name, content in {"part0.txt": "a", last: text}.items():
        with open(name, "w") as part:
            part.write(content)
    with pi.Farm(ranks_per_task=2, seed=1, journal="teams.db") as farm:
        assert farm.submit(read, 0).result()[-1] == text
        draws.append(list(farm.map(draw, [0, 0])))
assert os.path.getsize("runs") == 2
with pi.Farm(ranks_per_task=2, seed=1) as farm:
    assert list(farm.map(draw, [0, 0])) == draws[0]
    assert farm.submit(resume, "mine").result() == ("mine", 0)
assert len({number for row in draws[0] for number in row}) == 2 * SIZE

with pi.Farm() as farm:
    assert list(farm.map(keep, range(100))) == list(range(100))
    assert "another team has saved it" in str(farm.submit(keep, -1).exception())
    assert farm.submit(abs, -1).result() == 1

if SIZE > 1:
    with pytest.raises(pi.PilotError, match="at least 10 ranks"), pi.Farm(ranks_per_task=9):
        pass
    with pi.Farm(ranks_per_task=3) as farm:
        assert (farm.workers, farm.submit(total, 1).result()) == (1, 6)
print("the end")
