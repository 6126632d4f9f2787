"""One kind of exchange, timed on MAIN: `messages.py pypilot|mpi4py WORK` prints JSON."""

import json
import sys
import time

import numpy as np

MIB = 2**20 // 8
ROUNDS = {
    "int": 50_000,
    "doubles": 10_000,
    "megabyte": 500,
    "object": 20_000,
    "pair": 5000,
    "small collectives": 5000,
    "broadcast": 40,
    "reduce": 40,
    "idle": 1,
}


def compute():
    return sum(i * i % 7 for i in range(6_000_000))


def timed(step, rounds):
    """Return the seconds a round and the last answer. A tenth as many rounds warm up."""
    for _ in range(rounds // 10):
        step()
    began = time.perf_counter()
    for _ in range(rounds):
        answer = step()
    return (time.perf_counter() - began) / rounds, answer


def with_pypilot(work):
    import pypilot as pi

    def echo(fmt):
        return lambda: back.write(fmt, out.read(fmt))

    def ping(fmt, value):
        def step():
            out.write(fmt, value)
            return back.read(fmt)

        return step

    def ping_pair():
        out.write("%d %o", 7, 2.5)
        return back.read("%d %o")

    def spread():
        to_all.broadcast("%^lf", big)
        return total.reduce("%+/lf", own=big[-1])

    def add_up():
        to_all.broadcast("%d", 0)
        return total.reduce("%+/*lf", big.size, own=big)

    def iterate():
        to_all.broadcast("%lf", 1.5)
        return total.reduce("%+/lf", own=1.5)

    def attend_sum():
        to_all.read("%d")
        total.write("%+/*lf", big.size, big)

    def serve(rank):
        step = {
            "int": echo("%d"),
            "doubles": echo("%100lf"),
            "megabyte": echo("%^lf"),
            "object": echo("%o"),
            "pair": lambda: back.write("%d %o", *out.read("%d %o")),
            "broadcast": lambda: total.write("%+/lf", to_all.read("%^lf")[-1]),
            "small collectives": lambda: total.write("%+/lf", to_all.read("%lf")),
            "reduce": attend_sum,
            "idle": lambda: (rank == 1 and back.write("%d", compute()), to_all.read("%d")),
        }[work]
        timed(step, ROUNDS[work])

    def share_work():
        answer = compute() + back.read("%d")
        to_all.broadcast("%d", 0)
        return answer

    big = np.arange(8 * MIB, dtype=float)
    pilot = pi.configure()
    workers = [pilot.process(serve, rank) for rank in range(1, pilot.size)]
    out, back = pilot.channel(pi.MAIN, workers[0]), pilot.channel(workers[0], pi.MAIN)
    to_all, total = pilot.broadcaster(pi.MAIN, workers), pilot.reducer(workers, pi.MAIN)
    with pilot.start():
        step = {
            "int": ping("%d", 7),
            "doubles": ping("%100lf", big[:100]),
            "megabyte": ping("%^lf", big[:MIB]),
            "object": ping("%o", [7, 2.5]),
            "pair": ping_pair,
            "small collectives": iterate,
            "broadcast": spread,
            "reduce": add_up,
            "idle": share_work,
        }[work]
        return timed(step, ROUNDS[work])


def with_mpi4py(work):
    from mpi4py import MPI

    comm = MPI.COMM_WORLD
    rank = comm.Get_rank()
    big = np.arange(8 * MIB, dtype=float)

    def pickled(value):
        def ping():
            comm.send(value, 1)
            return comm.recv(source=1)

        return (lambda: comm.send(comm.recv(source=0), 0)) if rank else ping

    def megabyte():
        array = np.empty(MIB)
        if rank:
            comm.Recv(array, 0)
            comm.Send(array, 0)
        else:
            comm.Send(big[:MIB], 1)
            comm.Recv(array, 1)
        return array

    # Each collective is followed or led by a tiny one, so that rounds cannot overlap.
    def spread():
        array = np.empty_like(big) if rank else big
        comm.Bcast(array)
        return comm.reduce(float(array[-1]))

    def add_up():
        comm.bcast(0)
        result = None if rank else np.empty_like(big)
        comm.Reduce(big, result)
        return result

    def share_work():
        answer = compute() if rank < 2 else None
        if rank == 1:
            comm.send(answer, 0)
        if rank == 0:
            answer += comm.recv(source=1)
        comm.bcast(0)
        return answer

    step = {
        "int": pickled(7),
        "doubles": pickled(big[:100]),
        "megabyte": megabyte,
        "object": pickled([7, 2.5]),
        "pair": pickled((7, 2.5)),
        "small collectives": lambda: comm.reduce(comm.bcast(1.5)),
        "broadcast": spread,
        "reduce": add_up,
        "idle": share_work,
    }[work]
    comm.Barrier()
    result = timed(step, ROUNDS[work])
    return None if rank else result


if result := {"pypilot": with_pypilot, "mpi4py": with_mpi4py}[sys.argv[1]](sys.argv[2]):
    print(json.dumps([result[0], float(np.sum(result[1]))]))
