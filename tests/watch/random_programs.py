"""Makes mpi4py programs from a seed, and works out without MPI which ranks get stuck in them.

No outcome may depend on timing. So a standard send is small enough to be buffered, a collective is
one that needs every member, and each tag belongs to one sender, which makes a wildcard safe.
"""

import random
from collections import defaultdict
from dataclasses import dataclass, replace

RANKS = 3
# Each communicator's members, in its own order.
MEMBERS = {"whole": [0, 1, 2], "turned": [2, 1, 0], "pair": [0, 2]}
COLLECTIVES = {"whole": "allreduce(1)", "turned": "Barrier()", "pair": "allgather(rank)"}
PICKLED = {"whole", "pair"}
PREAMBLE = """\
from mpi4py import MPI
world, rank, ANY_SOURCE, ANY_TAG = MPI.COMM_WORLD, MPI.COMM_WORLD.rank, MPI.ANY_SOURCE, MPI.ANY_TAG
def run(parts):
    comms = world.Dup(), world.Split(0, -rank), world.Split(rank % 2)
    parts[rank](*comms, [])
    for comm in comms:
        comm.Free()
"""


@dataclass(frozen=True)
class Step:
    call: str
    comm: str = ""
    peer: int | None = None
    tag: int | None = None


def program(seed):
    """Steps for each rank, in an order that works until a mistake is made in it."""
    rng = random.Random(seed)
    steps = [[] for _ in range(RANKS)]
    for _ in range(rng.randint(4, 20)):
        comm, kind = rng.choice(list(MEMBERS)), rng.random()
        if kind < 0.15:
            for rank in MEMBERS[comm]:
                steps[rank].append(Step("collective", comm))
        elif kind < 0.25:
            rng.choice(steps).append(Step("wait"))
        else:
            source, dest = rng.sample(MEMBERS[comm], 2)
            tag = 10 * source + rng.randrange(3)
            send = rng.choice(["send", "ssend", "isend", "issend"])
            steps[source].append(Step(send, comm, dest, tag))
            wanted = rng.choice([(source, tag), (source, tag), (None, tag), (source, None)])
            for call in rng.choice([["recv"], ["recv"], ["irecv"], ["probe", "recv"]]):
                steps[dest].append(Step(call, comm, *wanted))
    for _ in range(rng.randrange(3)):
        _make_a_mistake(rng, max(rng.sample(steps, 2), key=len))
    return [[*own, Step("wait")] for own in steps]


def _make_a_mistake(rng, steps):
    if not steps:
        return
    step, kind = steps.pop(place := rng.randrange(len(steps))), rng.random()
    if kind < 0.8:
        steps.insert(rng.randint(0, len(steps)), step)
    elif not step.call.endswith("send"):
        steps.insert(place, replace(step, tag=99))


def stuck(steps):
    """Return the number of the step in which each rank that cannot finish waits."""
    posted, arrived, entered = defaultdict(list), defaultdict(list), defaultdict(set)
    unfinished = set()

    def fits(message, step):
        (source, _), tag = message
        return step.peer in (None, source) and step.tag in (None, tag)

    def behaviour(rank):
        """Yields a step's number for as long as that step must wait, and None after each."""
        pending, counts = [], defaultdict(int)
        for number, step in enumerate(steps[rank]):
            me, waited = (rank, number), []
            if step.call == "collective":
                counts[step.comm] += 1
                (present := entered[step.comm, counts[step.comm]]).add(rank)
                while len(present) < len(MEMBERS[step.comm]):
                    yield number
            elif step.call == "probe":
                while not any(fits(message, step) for message in arrived[step.comm, rank]):
                    yield number
            elif step.call == "wait":
                waited = pending
            else:
                if step.call not in ("send", "isend"):
                    unfinished.add(me)
                (pending if step.call.startswith("i") else waited).append(me)
                if step.call.endswith("send"):
                    arrived[place := (step.comm, step.peer)].append((me, step.tag))
                else:
                    posted[place := (step.comm, rank)].append((me, step))
                match(posted[place], arrived[place])
            while unfinished.intersection(waited):
                yield number
            yield None

    def match(receives, messages):
        for receive in list(receives):
            if message := next((each for each in messages if fits(each, receive[1])), None):
                receives.remove(receive)
                messages.remove(message)
                unfinished.difference_update([receive[0], message[0]])

    ranks = [behaviour(rank) for rank in range(RANKS)]
    # In each round some step begins or ends, until none can.
    for _ in range(2 * sum(map(len, steps)) + 1):
        places = [next(rank, None) for rank in ranks]
    return {rank: number for rank, number in enumerate(places) if number is not None}


def source(programs):
    """The text of one script that runs them all. A comment names each step, as `# 1.4.`."""
    lines = [PREAMBLE]
    for steps in programs:
        for rank, own in enumerate(steps):
            lines.append(f"def part{rank}(whole, turned, pair, pending):")
            lines += [f"    {_text(step)}  # {rank}.{number}." for number, step in enumerate(own)]
        lines.append("run([part0, part1, part2])")
    return "\n".join([*lines, "print('done')\n"])


def _text(step):
    if step.call == "wait":
        return "MPI.Request.Waitall(pending)"
    if step.call == "collective":
        return f"{step.comm}.{COLLECTIVES[step.comm]}"
    peer = "ANY_SOURCE" if step.peer is None else MEMBERS[step.comm].index(step.peer)
    words = [f"{'dest' if step.call.endswith('send') else 'source'}={peer}"]
    words.append(f"tag={'ANY_TAG' if step.tag is None else step.tag}")
    if step.call.endswith("send"):
        words.insert(0, "b'x'")
    elif step.call != "probe" and step.comm not in PICKLED:
        words.insert(0, "bytearray(1)")
    name = step.call if step.comm in PICKLED else step.call.capitalize()
    call = f"{step.comm}.{name}({', '.join(words)})"
    return f"pending.append({call})" if step.call.startswith("i") else call
