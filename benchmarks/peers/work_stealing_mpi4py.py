"""The twin of examples/work_stealing.py."""

import itertools
import sys

from mpi4py import MPI

STEAL, BOARDS = 1, 2


def search(stack, n, steps=300):
    """Put a queen in the next row of some boards, and return how many boards were complete."""
    found = 0
    while stack and (steps := steps - 1):
        columns, left, right = stack.pop()
        free = ~(columns | left | right) & (1 << n) - 1
        found += columns.bit_count() == n
        while queen := free & -free:
            free -= queen
            stack.append((columns | queen, (left | queen) << 1, (right | queen) >> 1))
    return found


def solve(comm, n=9):
    stack, found, failures = [(0, 0, 0)] * (comm.rank == 0), 0, 0
    victims = itertools.cycle([*range(comm.rank + 1, comm.size), *range(comm.rank)])

    def share_until(is_over):
        while True:
            while comm.iprobe(tag=STEAL):
                half = len(stack) // 2
                comm.send(stack[:half], comm.recv(tag=STEAL), BOARDS)
                del stack[:half]
            if is_over():
                return

    # A member gives up after some thefts in vain, but answers the others until they have too.
    while stack or failures < 3 * (comm.size - 1):
        if stack:
            found, failures = found + search(stack, n), 0
            share_until(lambda: True)
        else:
            comm.send(comm.rank, next(victims), STEAL)
            share_until(lambda: comm.iprobe(tag=BOARDS))
            stack += comm.recv(tag=BOARDS)
            failures += 1
    share_until(comm.Ibarrier().Test)
    total = comm.reduce(found)
    if comm.rank == 0:
        print(f"{n} queens can be placed in {total} ways")


solve(MPI.COMM_WORLD, *map(int, sys.argv[1:]))
