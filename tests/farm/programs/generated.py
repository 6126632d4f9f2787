"""Generates programs, and holds the farm to a plain loop over deep copies: generated.py SEED N"""

import copy
import dataclasses
import functools
import random
import sys
import types

import numpy as np

import pypilot as pi

LARGE = 20_000  # items, which is enough to be mapped copy-on-write
SCALE, FIELD, TABLE = 1, np.zeros((LARGE, 2)), {"rows": [0] * 50}


EVALUATED = {"step": 0}


@dataclasses.dataclass
class Model:
    state: object
    offset = 0
    marks = [[0]]  # noqa: RUF012

    def run(self, value, gain=1):
        return bump(self.state), self.offset, self.marks[0][-1], gain, use(value)

    __call__ = run


def bump(thing):
    """Change whatever can be changed, and return a number that would show an earlier change."""
    if isinstance(thing, np.ndarray):
        thing.flat[-1] += 1
        return float(thing.sum())
    if isinstance(thing, list):
        thing.append(len(thing))
        return sum(thing)
    if isinstance(thing, dict):
        return sum(map(bump, thing.values()))
    if isinstance(thing, Model):
        return bump(thing.state)
    return thing


def use(value):
    return bump(value), SCALE, float(FIELD[:, 1].sum()), sum(TABLE["rows"])


def with_state(state, value):
    return bump(state), use(value)


def closure(state):
    return lambda value: (bump(state), use(value))


def counter(state):
    count = 0

    def step():
        nonlocal count
        count += 1

    def call(value):
        step()
        return count, bump(state), use(value)

    return call


def default(state):
    return lambda value, state=state: (bump(state), use(value))


def attribute(_):
    def helper():
        pass

    def call(value):
        helper.calls = getattr(helper, "calls", 0) + 1
        return helper.calls

    return call


def arithmetic(_):
    return lambda value: value * SCALE if type(value) is int and value % 97 else repr(type(value))


MAKERS = [
    *(closure, counter, default, attribute, arithmetic, Model),
    lambda state: use,
    lambda state: eval("lambda value: step", EVALUATED),
    lambda state: Model(state).run,
    lambda state: functools.partial(with_state, state),
    lambda state: functools.partial(lambda value, state: with_state(state, value), state=state),
]


def new_value(chance):
    number = chance.randrange(100)
    makers = [
        lambda: number,
        lambda: [number],
        lambda: np.full(3, number),
        lambda: np.full(LARGE, number),
        lambda: np.full((LARGE, 3), number, order="F")[:, ::2],
        lambda: {"a": new_value(chance), "b": [number]},
        lambda: Model(new_value(chance)),
    ]
    return chance.choice(makers)()


def change(chance, values):
    global SCALE, FIELD
    number = chance.randrange(100)
    match chance.randrange(9):
        case 0:
            SCALE = number
        case 1:
            FIELD[chance.randrange(LARGE), 1] = number
        case 2:
            FIELD = FIELD + 1
        case 3:
            TABLE["rows"][chance.randrange(50)] = number
        case 4:
            Model.offset = number
        case 5:
            bump(chance.choice(values))
        case 6:
            Model.marks[0][-1] = number
        case 7:
            Model.run.__defaults__ = (number,)
        case 8:
            EVALUATED["step"] = number


def deep_copy(function, cells=None):
    """`copy.deepcopy` leaves a function as it is."""
    if not isinstance(function, types.FunctionType):
        return copy.deepcopy(function)
    cells = {} if cells is None else cells
    for cell in function.__closure__ or ():
        if id(cell) not in cells:
            cells[id(cell)] = types.CellType()
            cells[id(cell)].cell_contents = deep_copy(cell.cell_contents, cells)
    closure = tuple(cells[id(cell)] for cell in function.__closure__ or ())
    defaults = copy.deepcopy(function.__defaults__)
    return types.FunctionType(function.__code__, function.__globals__, None, defaults, closure)


def plainly(function, values):
    return [deep_copy(function)(copy.deepcopy(value)) for value in values]


def check(farm, seed):
    chance = random.Random(seed)
    values = [new_value(chance) for _ in range(5)]
    functions = [chance.choice(MAKERS)(chance.choice(values)) for _ in range(3)]
    pending = []
    for _ in range(25):
        function, step = chance.choice(functions), chance.random()
        if step < 0.4:
            change(chance, values)
        elif step < 0.8:
            value = chance.choice(values)
            results = map(lambda future: future.result(), [farm.submit(function, value)])  # noqa: C417
            pending.append((results, plainly(function, [value])))
        elif step < 0.9:
            given = chance.choices(values, k=4)
            pending.append((list(farm.map(function, given)), plainly(function, given)))
        else:
            # Numbers alone take a quicker path, until something else comes among them.
            given = [*range(chance.choice([3, 40, 300])), *chance.choice([[], [[1], 2]])]
            function = arithmetic(None)
            pending.append((list(farm.map(function, given)), plainly(function, given)))
    for results, expected in pending:
        assert list(results) == expected, f"seed {seed}"


first, count = map(int, sys.argv[1:])
for isolate in False, True:
    with pi.Farm(isolate=isolate) as farm:
        for seed in range(first, first + count):
            check(farm, seed)
print("the end")
