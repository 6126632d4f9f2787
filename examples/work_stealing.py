"""Counts the solutions of the N queens. Run: pypilot run -n 4 work_stealing.py [N]"""

import itertools
import sys

import pypilot as pi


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


def solve(team, n=9):
    stack, found, failures = [(0, 0, 0)] * (team.index == 0), 0, 0
    victims = itertools.cycle([*range(team.index + 1, team.size), *range(team.index)])

    def share_until(is_over):
        while True:
            while team.has_data(tag="steal"):
                half = len(stack) // 2
                team.send(stack[:half], team.receive_any("steal")[0], "boards")
                del stack[:half]
            if is_over():
                return

    # A member gives up after some thefts in vain, but answers the others until they have too.
    while stack or failures < 3 * (team.size - 1):
        if stack:
            found, failures = found + search(stack, n), 0
            share_until(lambda: True)
        else:
            team.send(None, next(victims), "steal")
            share_until(lambda: team.has_data(tag="boards"))
            stack += team.receive_any("boards")[1]
            failures += 1
    share_until(team.begin_barrier().done)
    total = team.reduce(found)
    if team.index == 0:
        print(f"{n} queens can be placed in {total} ways")


pi.spmd(solve, *map(int, sys.argv[1:]))
