"""One kind of exchange, through pypilot and its peers in turns: `messages.py WORK TURNS`.

All contenders run in the one job, so that each turn's times saw the same machine. MAIN prints them
as JSON: the seconds a round, for each contender and turn.
"""

import ctypes
import itertools
import json
import os
import sys
import time
from dataclasses import dataclass

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

import pypilot as pi

MIB = 2**20 // 8
BIG = np.arange(8 * MIB, dtype=float)
# Around 100 doubles, and never the same number twice running.
ROWS = [BIG[: 95 + step] for step in range(11)]
RECORD = {"id": 7, "energy": 2.5, "name": "sample"}

comm = MPI.COMM_WORLD
rank = comm.Get_rank()


@dataclass
class Sample:
    id: int
    energy: float
    name: str


def pickled(value):
    def ping(rounds):
        for _ in range(rounds):
            comm.send(value, 1)
            answer = comm.recv(source=1)
        return answer

    def echo(rounds):
        for _ in range(rounds):
            comm.send(comm.recv(source=0), 0)

    return echo if rank else ping


def one_term(fmt, value):
    def ping(rounds):
        for _ in range(rounds):
            out.write(fmt, value)
            answer = back.read(fmt)
        return answer

    def echo(rounds):
        for _ in range(rounds):
            back.write(fmt, out.read(fmt))

    return echo if rank else ping


def typed(kind, value):
    def ping(rounds):
        for _ in range(rounds):
            typed_out.send(value)
            answer = typed_back.receive()
        return answer

    def echo(rounds):
        for _ in range(rounds):
            typed_back.send(typed_out.receive())

    return echo if rank else ping


def three_terms(rounds):
    for _ in range(rounds):
        if rank:
            number, real, text = out.read("%d %lf %s")
            back.write("%d %lf %s", number, real, text)
        else:
            out.write("%d %lf %s", 7, 2.5, "sample")
            answer = back.read("%d %lf %s")
    return None if rank else answer


def arrays_by_pypilot(arrays):
    def ping(rounds):
        for array in itertools.islice(itertools.cycle(arrays), rounds):
            out.write("%^lf", array)
            answer = back.read("%^lf")
        return answer

    return one_term("%^lf", None) if rank else ping


def arrays_by_mpi4py(arrays):
    """Both ends know each length, which spares this peer a probe."""

    def exchange(rounds):
        for array in itertools.islice(itertools.cycle(arrays), rounds):
            answer = np.empty(len(array))
            if rank:
                comm.Recv(answer, 0)
                comm.Send(answer, 0)
            else:
                comm.Send(array, 1)
                comm.Recv(answer, 1)
        return answer

    return exchange


def bare_c(rounds):
    library = ctypes.CDLL(os.environ["BARE_LOOP"])
    return library.round_trips(rounds, ctypes.c_void_p(MPI._addressof(comm)))


def repeated(step):
    def loop(rounds):
        for _ in range(rounds):
            answer = step()
        return answer

    return loop


# Each collective is followed or led by a tiny one, so that rounds cannot overlap.
def iterate_by_pypilot():
    if rank:
        return total.write("%+/lf", to_all.read("%lf"))
    to_all.broadcast("%lf", 1.5)
    return total.reduce("%+/lf", own=1.5)


def spread_by_pypilot():
    if rank:
        return total.write("%+/lf", to_all.read("%^lf")[-1])
    to_all.broadcast("%^lf", BIG)
    return total.reduce("%+/lf", own=BIG[-1])


def spread_by_mpi4py():
    array = np.empty_like(BIG) if rank else BIG
    comm.Bcast(array)
    return comm.reduce(float(array[-1]))


def add_up_by_pypilot():
    if rank:
        to_all.read("%d")
        return total.write("%+/*lf", BIG.size, BIG)
    to_all.broadcast("%d", 0)
    return total.reduce("%+/*lf", BIG.size, own=BIG)


def add_up_by_mpi4py():
    comm.bcast(0)
    result = None if rank else np.empty_like(BIG)
    comm.Reduce(BIG, result)
    return result


def compute():
    return sum(i * i % 7 for i in range(3_000_000))


def share_work_by_pypilot():
    if rank == 1:
        back.write("%d", compute())
    if rank:
        return to_all.read("%d")
    answer = compute() + back.read("%d")
    to_all.broadcast("%d", 0)
    return answer


def share_work_by_mpi4py():
    answer = compute() if rank < 2 else None
    if rank == 1:
        comm.send(answer, 0)
    if rank == 0:
        answer += comm.recv(source=1)
    comm.bcast(0)
    return answer


# A worker answers each item with itself, and stops after a negative one.
def fill(rounds):
    for item in () if rank else itertools.chain(range(rounds), [-1] * len(workers)):
        tasks.send(item)


def fill_and_hand_out(rounds):
    fill(rounds)
    return hand_out_by_pypilot(rounds)


def hand_out_by_pypilot(rounds):
    if rank:
        own = results[rank - 1]
        for item in tasks:
            own.send(item)
            if item < 0:
                return None
    answer = 0
    for _, item in itertools.islice(results.messages(), rounds + len(workers)):
        answer += item
    return answer


def hand_out_by_mpi4py(rounds):
    while rank:
        comm.send(item := comm.recv(source=0), 0)
        if item < 0:
            return None
    items = itertools.chain(range(rounds), [-1] * len(workers))
    for worker in workers:
        comm.send(next(items), worker.rank)
    status, answer = MPI.Status(), 0
    for _ in range(rounds + len(workers)):
        answer += (item := comm.recv(source=MPI.ANY_SOURCE, status=status))
        if item >= 0:
            comm.send(next(items), status.source)
    return answer


# A type and a value of it; then the peer's name and its way.
TERMS, SAMPLE = (7, 2.5, "sample"), Sample(**RECORD)
TYPED = {
    "typed-int": (int, 7, "format", one_term("%d", 7)),
    "typed-tuple": (tuple[int, float, str], TERMS, "format", three_terms),
    "typed-array": (NDArray[np.float64], ROWS[5], "format", one_term("%^lf", ROWS[5])),
    "typed-object": (Sample, SAMPLE, "format", one_term("%o", SAMPLE)),
    "dataclass": (Sample, SAMPLE, "mpi4py", pickled(SAMPLE)),
}

# The rounds in a turn; then mpi4py's way and pypilot's.
WORKS = {
    "int": (5000, pickled(7), one_term("%d", 7)),
    "terms": (5000, pickled((7, 2.5, "sample")), three_terms),
    "object": (5000, pickled(RECORD), one_term("%o", RECORD)),
    "doubles": (5000, arrays_by_mpi4py(ROWS), arrays_by_pypilot(ROWS)),
    "megabyte": (100, arrays_by_mpi4py([BIG[:MIB]]), arrays_by_pypilot([BIG[:MIB]])),
    "iterate": (3000, repeated(lambda: comm.reduce(comm.bcast(1.5))), repeated(iterate_by_pypilot)),
    "broadcast": (10, repeated(spread_by_mpi4py), repeated(spread_by_pypilot)),
    "reduce": (10, repeated(add_up_by_mpi4py), repeated(add_up_by_pypilot)),
    "queue": (5000, hand_out_by_mpi4py, hand_out_by_pypilot),
    "idle": (1, repeated(share_work_by_mpi4py), repeated(share_work_by_pypilot)),
}


def take_turns():
    if sys.argv[1] in TYPED:
        kind, value, name, peer = TYPED[sys.argv[1]]
        rounds, contenders = 5000, {name: peer, "typed": typed(kind, value)}
    else:
        rounds, peer, ours = WORKS[sys.argv[1]]
        contenders = {"mpi4py": peer, "pypilot": ours}
    if "BARE_LOOP" in os.environ:
        contenders["C"] = bare_c
    if sys.argv[1] == "queue":
        contenders["and sends"] = fill_and_hand_out
    times = {name: [] for name in contenders}
    # The first turn warms up.
    for _ in range(1 + int(sys.argv[2])):
        answers = []
        for name, contender in contenders.items():
            if contender is hand_out_by_pypilot:
                fill(rounds)
            comm.Barrier()
            began = time.perf_counter()
            answers.append(contender(rounds))
            times[name].append((time.perf_counter() - began) / rounds)
        if rank == 0:
            np.testing.assert_equal(answers, answers[:1] * len(answers))
    return {name: seconds[1:] for name, seconds in times.items()}


pilot = pi.configure()
workers = [pilot.process(take_turns) for _ in range(1, pilot.size)]
out, back = pilot.channel(pi.MAIN, workers[0]), pilot.channel(workers[0], pi.MAIN)
to_all, total = pilot.broadcaster(pi.MAIN, workers), pilot.reducer(workers, pi.MAIN)
carried = TYPED.get(sys.argv[1], [int])[0]
typed_out = pilot.channel(pi.MAIN, workers[0], carries=carried)
typed_back = pilot.channel(workers[0], pi.MAIN, carries=carried)
if sys.argv[1] == "queue":
    tasks = pilot.queue(pi.MAIN, workers, carries=int)
    results = pilot.selector(pilot.channel(worker, pi.MAIN, carries=int) for worker in workers)
with pilot.start():
    print(json.dumps(take_turns()))
