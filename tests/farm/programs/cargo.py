import functools
from pathlib import Path

import pypilot as pi


def arrive(name, data):
    with open(name, "a") as file:
        file.write("x")
    return data


class Cargo:
    def __init__(self, name):
        self.name, self.data = name, bytearray(2**20)

    def __reduce__(self):
        return arrive, (self.name, self.data)


def closure(cargo):
    return lambda x: cargo[0] + x


def read(x):
    return TABLE[0] + x


TABLE = Cargo("global")
with pi.Farm(initializer=len, initargs=[Cargo("initargs")]) as farm:
    function = closure(Cargo("closure"))
    for _ in range(3):
        assert sum(farm.map(function, range(100))) == 4950
        futures = [farm.submit(functools.partial(read, x)) for x in range(50)]
        futures += [farm.submit(function, x) for x in range(50)]
        assert sum(future.result() for future in futures) == 2450
    assert Path("global").read_text() in ("x", "xx")
    TABLE.data[0] = 7
    assert farm.submit(read, 1).result() == 8
assert len(Path("closure").read_text()) == 450
assert Path("initargs").read_text() == "xx"
print("the end")
