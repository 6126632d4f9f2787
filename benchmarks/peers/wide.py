"""Every call that moves data, at every size, in turns with mpi4py's quickest call for the work.

Usage: wide.py TURNS SECONDS [PATTERN]. A turn of one contender lasts about SECONDS. MAIN prints a
line of JSON for each row whose title matches: the title, the bytes, and both contenders' times.

Each work returns mpi4py's step and pypilot's, which every rank repeats. Their answers must agree.
mpi4py receives arrays into a buffer that it reuses, and pypilot does where the call has `out=`.
mpi4py is also told their datatypes, which is quicker than letting it find them.
"""

import json
import re
import sys
import time

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

import pypilot as pi
from pypilot import classic

SIZES = [8 * n for n in (1, 5, 18, 79, 338, 1448, 6208, 26616, 114105, 489178, 2097151)]
FORMATS = {"float64": "lf", "float32": "f", "int32": "d", "int64": "ld"}
comm = MPI.COMM_WORLD
rank, size = comm.Get_rank(), comm.Get_size()
others = range(1, size)


def value_of(kind, length):
    if kind in FORMATS:
        return (np.arange(length // np.dtype(kind).itemsize) % 1000 + rank).astype(kind)
    if kind == "text":
        return "abcdefgh" * (length // 8)
    if kind == "object":
        return {"id": rank, "energies": [0.5 * i for i in range(length // 9)]}
    return {"int": 7 + rank, "float": 2.5 + rank}[kind]


def term_of(kind):
    plain = {"int": "%d", "float": "%lf", "text": "%s", "object": "%o"}
    return plain.get(kind) or f"%^{FORMATS[kind]}"


def room_for(x, *count):
    return np.empty((*count, *x.shape), x.dtype) if isinstance(x, np.ndarray) else None


def with_types(*arrays):
    return [[array, MPI.Datatype.fromcode(array.dtype.char)] for array in arrays]


def by_rank(main, second, rest=None):
    return main if rank == 0 else second if rank == 1 else rest or (lambda: None)


def trip_by_mpi4py(x):
    if (room := room_for(x)) is None:
        return by_rank(
            lambda: comm.send(x, 1) or comm.recv(None, 1), lambda: comm.send(comm.recv(None, 0), 0)
        )
    sent, filled = with_types(x, room)
    return by_rank(
        lambda: comm.Send(sent, 1) or comm.Recv(filled, 1) or room,
        lambda: comm.Recv(filled, 0) or comm.Send(filled, 0),
    )


def round_trip(x, fmt):
    room = room_for(x)
    return trip_by_mpi4py(x), by_rank(
        lambda: out.write(fmt, x) or back.read(fmt, out=room),
        lambda: back.write(fmt, out.read(fmt, out=room)),
    )


def typed_round_trip(x, fmt):
    (there, home), room = typed[fmt], room_for(x)
    return trip_by_mpi4py(x), by_rank(
        lambda: there.send(x) or home.receive(out=room), lambda: home.send(there.receive(out=room))
    )


def classic_round_trip(x, fmt):
    return trip_by_mpi4py(x), by_rank(
        lambda: classic.PI_Write(out, fmt, x) or classic.PI_Read(back, fmt),
        lambda: classic.PI_Write(back, fmt, classic.PI_Read(out, fmt)),
    )


def queue_round_trip(x, fmt):
    queue, room = queues[fmt], room_for(x)
    return trip_by_mpi4py(x), by_rank(
        lambda: queue.send(x) or back.read(fmt, out=room),
        lambda: back.write(fmt, queue.receive(out=room)),
    )


def select_round_trip(x, fmt):
    room = room_for(x)
    return trip_by_mpi4py(x), by_rank(
        lambda: out.write(fmt, x) or selector[selector.select()].read(fmt, out=room),
        lambda: selector.write(fmt, out.read(fmt, out=room)),
    )


def sender(x):
    """Return mpi4py's calls to send the value to a rank, and to receive it from one."""
    if (rooms := room_for(x, size)) is None:
        return lambda to: comm.send(x, to), lambda source: comm.recv(None, source)
    rooms = list(rooms)
    sent, *filled = with_types(x, *rooms)
    return lambda to: comm.Send(sent, to), lambda at: comm.Recv(filled[at], at) or rooms[at]


def stream(x, fmt):
    (send, receive), room = sender(x), room_for(x)
    return (
        by_rank(lambda: send(1), lambda: receive(0)),
        by_rank(lambda: out.write(fmt, x), lambda: out.read(fmt, out=room)),
    )


def broadcaster(x, fmt):
    room = room_for(x)
    if rank:
        return broadcast(x, fmt)[0], lambda: to_all.read(fmt, out=room)
    return broadcast(x, fmt)[0], lambda: to_all.broadcast(fmt, x) or x


def scatterer(x, fmt):
    (send, receive), room, shares = sender(x), room_for(x), [x] * (size - 1)
    if rank:
        return lambda: receive(0), lambda: to_each.read(fmt, out=room)
    return lambda: any(map(send, others)) or None, lambda: to_each.scatter(fmt, shares)


def gatherer(x, fmt):
    send, receive = sender(x)
    if rank:
        return lambda: send(0), lambda: from_each.write(fmt, x)
    return lambda: [receive(source) for source in others], lambda: from_each.gather(fmt)


def reducer(x, fmt):
    fmt = f"%+/{fmt[1:]}"
    if rank:
        return reduce(x, fmt)[0], lambda: total.write(fmt, x)
    return reduce(x, fmt)[0], lambda: total.reduce(fmt, own=x)


def barrier(x, fmt):
    return comm.Barrier, team.barrier


def broadcast(x, fmt):
    if room_for(x) is None:
        return lambda: comm.bcast(x), lambda: team.broadcast(x)
    theirs, ours = (room_for(x), room_for(x)) if rank else (x, x)
    [shared] = with_types(theirs)
    return lambda: comm.Bcast(shared) or theirs, lambda: team.broadcast(ours, out=ours)


def scatter(x, fmt):
    shares, room = [x] * size, room_for(x)
    if room is None:
        return lambda: comm.scatter(shares), lambda: team.scatter(shares)
    whole = np.array(shares)
    sent, filled = with_types(whole, room)
    return lambda: comm.Scatter(sent, filled) or room, lambda: team.scatter(whole)


def gather(x, fmt):
    if (room := room_for(x, size)) is None:
        return lambda: comm.gather(x), lambda: team.gather(x)
    sent, filled = with_types(x, room)
    return lambda: comm.Gather(sent, filled) or (None if rank else room), lambda: team.gather(x)


def allgather(x, fmt):
    if (room := room_for(x, size)) is None:
        return lambda: comm.allgather(x), lambda: team.allgather(x)
    sent, filled = with_types(x, room)
    return lambda: comm.Allgather(sent, filled) or room, lambda: team.allgather(x)


def alltoall(x, fmt):
    shares = [x] * size
    if (room := room_for(x, size)) is None:
        return lambda: comm.alltoall(shares), lambda: team.alltoall(shares)
    whole = np.array(shares)
    sent, filled = with_types(whole, room)
    return lambda: comm.Alltoall(sent, filled) or room, lambda: team.alltoall(whole)


def combined_by(call, x):
    """A number goes in an array of one item, which is quicker than its pickle."""
    given, room = np.array(x, ndmin=1), np.empty_like(np.array(x, ndmin=1))
    sent, filled = with_types(given, room)
    if isinstance(x, np.ndarray):
        return lambda: call(sent, filled) or room

    def step():
        given[0] = x
        call(sent, filled)
        return room[0]

    return step


def allreduce(x, fmt):
    room = room_for(x)
    return combined_by(comm.Allreduce, x), lambda: team.allreduce(x, out=room)


def allreduce_each(x, fmt):
    """The value is each of eight arrays."""
    nest, theirs, ours = [x] * 8, list(room_for(x, 8)), list(room_for(x, 8))

    def twin():
        for room in theirs:
            comm.Allreduce(x, room)
        return theirs

    return twin, lambda: team.allreduce(nest, out=ours, each=True)


def reduce(x, fmt):
    step = combined_by(comm.Reduce, x)
    return (lambda: (step(), None)[1]) if rank else step, lambda: team.reduce(x)


def scan(x, fmt):
    return combined_by(comm.Scan, x), lambda: team.scan(x)


def shift(x, fmt):
    to, source = (rank + 1) % size, (rank - 1) % size
    if (room := room_for(x)) is None:
        return lambda: comm.sendrecv(x, to, 0, None, source), lambda: team.shift(x)
    sent, filled = with_types(x, room)
    return lambda: comm.Sendrecv(sent, to, 0, filled, source) or room, lambda: team.shift(x)


def index_round_trip(x, fmt):
    room = room_for(x)
    return trip_by_mpi4py(x), by_rank(
        lambda: team.send(x, 1) or team.receive(1, out=room),
        lambda: team.send(team.receive(0, out=room), 0),
    )


def any_round_trip(x, fmt):
    status, room = MPI.Status(), room_for(x)

    def twin():
        if room is None:
            return comm.send(comm.recv(None, MPI.ANY_SOURCE, 0, status), status.source)
        comm.Recv(filled, MPI.ANY_SOURCE, 0, status)
        return comm.Send(filled, status.source)

    def answer():
        source, value = team.receive_any()
        team.send(value, source)

    [filled] = [None] if room is None else with_types(room)
    theirs, ours = index_round_trip(x, fmt)
    return by_rank(theirs, twin), by_rank(ours, answer)


def begin_send(x, fmt):
    """Each member sends to the next round a ring, and receives meanwhile."""
    to, source, room = (rank + 1) % size, (rank - 1) % size, room_for(x)
    sent, filled = (None, None) if room is None else with_types(x, room)

    def with_objects():
        sending = comm.isend(x, to)
        value = comm.recv(None, source)
        sending.wait()
        return value

    def with_arrays():
        MPI.Request.Waitall([comm.Irecv(filled, source), comm.Isend(sent, to)])
        return room

    def step():
        sending = team.begin_send(x, to)
        value = team.receive(source, out=ours)
        sending.result()
        return value

    ours = room_for(x)
    return with_objects if room is None else with_arrays, step


def deliver(x, fmt):
    """The receivers know neither who will send nor how much, so mpi4py's are objects."""
    to = (rank + 1) % size
    shares, source = [x if peer == to else None for peer in range(size)], (rank - 1) % size
    return lambda: comm.alltoall(shares)[source], lambda: team.deliver({to: x})[source]


def begin_allreduce(x, fmt):
    twin = combined_by(lambda sent, filled: comm.Iallreduce(sent, filled).Wait() and None, x)
    return twin, lambda: team.begin_allreduce(x).result()


def begin_barrier(x, fmt):
    return lambda: comm.Ibarrier().Wait() and None, lambda: team.begin_barrier().result()


def split(x, fmt):
    def twin():
        part = comm.Split(0, -rank)
        index = part.rank
        part.Free()
        return index

    return twin, lambda: team.split(0, -rank).index


def grid_exchange(x, fmt):
    """The value is a face. One axis is cut, since mpi4py then needs no copy."""
    grid = team.grid(2 * size * len(x), halo=len(x), periodic=True)
    theirs, ours = np.tile(x, 4), np.tile(x, 4)
    low, first, last, high = with_types(*theirs.reshape(4, -1))
    up, down = (rank - 1) % size, (rank + 1) % size

    def twin():
        comm.Sendrecv(first, up, 0, high, down)
        comm.Sendrecv(last, down, 0, low, up)
        return theirs

    return twin, lambda: grid.exchange(ours) or ours


def grid_begin_exchange(x, fmt):
    grid = team.grid(2 * size * len(x), halo=len(x), periodic=True)
    theirs, ours = np.tile(x, 4), np.tile(x, 4)
    low, first, last, high = theirs.reshape(4, -1)
    up, down = (rank - 1) % size, (rank + 1) % size

    def twin():
        receives = [comm.Irecv(high, down, 0), comm.Irecv(low, up, 1)]
        MPI.Request.Waitall([*receives, comm.Isend(first, up, 0), comm.Isend(last, down, 1)])
        return theirs

    return twin, lambda: grid.begin_exchange(ours).result() or ours


def grid_scatter(x, fmt):
    grid, whole = team.grid(size * len(x), halo=0), np.tile(x, size)
    return scatter(x, fmt)[0], lambda: grid.scatter(whole)


def grid_gather(x, fmt):
    grid, room = team.grid(size * len(x), halo=0), np.empty(size * len(x), x.dtype)
    sent, filled = with_types(x, room)
    return lambda: comm.Gather(sent, filled) or (None if rank else room), lambda: grid.gather(x)


def busy_round_trip(x, fmt):
    def work():
        until = time.perf_counter() + 300e-6
        while time.perf_counter() < until:
            pass

    return (
        by_rank(
            lambda: work() or comm.send(x, 1) or comm.recv(None, 1),
            lambda: comm.send((comm.recv(None, 0), work())[0], 0),
        ),
        by_rank(
            lambda: work() or out.write(fmt, x) or back.read(fmt),
            lambda: back.write(fmt, (out.read(fmt), work())[0]),
        ),
    )


WORKS = {
    round_trip: "int float float64 float32 int32 text object",
    busy_round_trip: "int",
    typed_round_trip: "int float64 text",
    classic_round_trip: "int float64",
    queue_round_trip: "int float64",
    select_round_trip: "int float64",
    stream: "int float64",
    broadcaster: "int float64 object",
    scatterer: "int float64",
    gatherer: "int float64",
    reducer: "float float64 int32",
    barrier: "int",
    broadcast: "int float64 text",
    scatter: "int float64",
    gather: "int float64",
    allgather: "int float64 object",
    alltoall: "int float64",
    allreduce: "int float float64 float32 int32 int64",
    allreduce_each: "float32",
    reduce: "float float64",
    scan: "float float64",
    shift: "int float64",
    index_round_trip: "int float64 object",
    any_round_trip: "int float64",
    begin_send: "int float64",
    deliver: "int float64",
    begin_allreduce: "float float64",
    begin_barrier: "int",
    split: "int",
    grid_exchange: "float64",
    grid_begin_exchange: "float64",
    grid_scatter: "float64",
    grid_gather: "float64",
}


def timed(step, rounds):
    """Return the seconds for a round on the slowest rank, and the last answer."""
    step()
    comm.Barrier()
    began = time.perf_counter()
    for _ in range(rounds):
        answer = step()
    return comm.allreduce(time.perf_counter() - began, MPI.MAX) / rounds, answer


def race(steps, turns, seconds):
    rounds = []
    for step in steps:
        # The second estimate has the benefit of warm caches.
        few = min(int(seconds / 4 / timed(step, 1)[0]) + 1, 50)
        rounds.append(int(seconds / timed(step, few)[0]) + 1)
    times = [], []
    for _ in range(turns):
        (theirs, expected), (ours, answer) = map(timed, steps, rounds)
        times[0].append(theirs)
        times[1].append(ours)
    is_array = isinstance(expected, np.ndarray)
    assert np.array_equal(answer, expected) if is_array else same(answer, expected)
    return times


def same(answer, expected):
    if isinstance(expected, list) and isinstance(expected[0], np.ndarray):
        return np.array_equal(answer, expected)
    return answer == expected


def all_rows():
    turns, seconds, pattern = int(sys.argv[1]), float(sys.argv[2]), "".join(sys.argv[3:])
    for work, kinds in WORKS.items():
        for kind in kinds.split():
            for length in SIZES[:1] if kind in ("int", "float") else SIZES:
                title = f"{work.__name__} {kind} {length}"
                if re.search(pattern, title):
                    times = race(work(value_of(kind, length), term_of(kind)), turns, seconds)
                    if rank == 0:
                        print(json.dumps([title, length, *times]), flush=True)


pilot = pi.configure()
workers = [pilot.process(all_rows) for _ in others]
main, second = pi.MAIN, workers[0]
out, back = pilot.channel(main, second), pilot.channel(second, main)
TYPES = {"%d": int, "%^lf": NDArray[np.float64], "%s": str}
typed = {
    fmt: (pilot.channel(main, second, carries=kind), pilot.channel(second, main, carries=kind))
    for fmt, kind in TYPES.items()
}
queues = {fmt: pilot.queue(main, [second], carries=kind) for fmt, kind in TYPES.items()}
selector = pilot.selector([pilot.channel(worker, main) for worker in workers])
to_all, to_each = pilot.broadcaster(main, workers), pilot.scatterer(main, workers)
from_each, total = pilot.gatherer(workers, main), pilot.reducer(workers, main)
team = pilot.team([main, *workers])
pilot.run(all_rows)
