"""Makes equal calls in a farm with a seed. Each function is named after the way it is called."""

import itertools

from checking import raised

import pypilot as pi


def in_order(_):
    pass


def apart(_):
    pass


def interleaved(_):
    pass


def cut_short(_):
    pass


with pi.Farm(seed=1) as farm:
    for _ in range(2):
        list(farm.map(in_order, [1] * 9, buffersize=2))
        farm.submit(in_order, 1)
    list(zip(*[farm.map(in_order, [1] * 9) for _ in range(2)], strict=True))
    list(zip(*[farm.map(apart, [n] * 9, buffersize=2) for n in range(2)], strict=True))
    maps = [farm.map(interleaved, [1] * 9, buffersize=2) for _ in range(2)]
    assert "numbers of interleaved would differ" in str(raised(pi.PilotError, list, maps[1]))
    for results in maps:
        results.close()
    farm.map(cut_short, itertools.repeat(1)).close()
    assert "numbers of cut_short would differ" in str(farm.submit(cut_short, 1).exception())
print("the end")
