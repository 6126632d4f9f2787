"""Tasks see the script as MAIN had it, in the same way wherever they run."""

import pytest


@pytest.mark.parametrize("isolate", [False, True])
def test_the_script_travels(passes, ranks, isolate):
    outcome = passes(
        f"""
        import abc, collections, dataclasses, enum, functools, typing, xml.dom.minidom
        from random import random

        MODEL, CACHE, SCALE, MISSING = None, {{}}, 2, object()
        Pair = collections.namedtuple("Pair", "a b")

        class Colour(enum.Enum):
            RED = 1

        class Shape(abc.ABC):
            @abc.abstractmethod
            def size(self): ...

        @dataclasses.dataclass(frozen=True)
        class Square(Shape):
            side: int
            def size(self):
                return self.side * SCALE, MODEL
            def grown(self):
                return Square(self.side + 1)

        @dataclasses.dataclass(slots=True)
        class Point:
            x: int = 0

        class Base:
            def __init_subclass__(cls):
                Base.latest = cls

        class Row(typing.NamedTuple):
            a: int

        class Derived(Base):
            @functools.cached_property
            def row(self):
                return Row(SCALE)
            def parent(self):
                return super().__init_subclass__ is not None

        @functools.cache
        def fibonacci(n):
            return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

        def start(model):
            global MODEL
            MODEL = model
            CACHE["model"] = model

        def absent(value=MISSING):
            return value is MISSING

        def countdown():
            def step(n):
                return n and step(n - 1)
            return step

        with pi.Farm(initializer=start, initargs=["loaded"], isolate={isolate}) as farm:
            def call(function, *args):
                return farm.submit(function, *args).result()

            assert call(lambda: (MODEL, CACHE)) == ("loaded", {{"model": "loaded"}})
            assert call(Square.size, Square(3)) == (6, "loaded")
            SCALE, MODEL = 5, "MAIN's own"
            assert list(farm.map(Square.size, [Square(3)])) == [(15, "loaded")]
            assert call(Square(1).grown) == Square(2)
            assert Square(1).size() == (5, "MAIN's own") and not CACHE
            assert call(lambda c: Pair(c is Colour.RED, c), Colour.RED) == Pair(True, Colour.RED)
            assert call(Derived.parent, Derived()) and call(lambda: Base.latest) is Derived
            assert call(lambda point: Point(point.x + 1), Point()) == Point(1)
            assert repr(call(lambda: Derived().row)) == "Row(a=5)"
            assert call(fibonacci, 60) == 1548008755920
            assert call(absent) and call(absent, MISSING) and call(lambda: MISSING) is MISSING
            assert call(countdown(), 5) == 0 and call(countdown)(5) == 0
            assert call(lambda: xml.dom.minidom.parseString("<a/>").firstChild.tagName) == "a"
            assert len({{call(lambda k=k: random()) for k in range(4)}} | {{random()}}) == 5

            def scaled(x):
                return x * k
            futures = []
            for k in range(20):
                futures += [farm.submit(scaled, 2), farm.submit(scaled, 3)]
            assert sum(future.result() for future in futures) == 5 * sum(range(20))

            futures, buffer = [], []
            for k in range(20):
                buffer[:] = [k]
                futures.append(farm.submit(lambda given: (k, buffer, given), buffer))
            assert [future.result() for future in futures] == [(k, [k], [k]) for k in range(20)]
        """,
        ranks=ranks,
    )
    assert outcome.stderr == ""


def test_globals_arrive_once_and_a_closure_is_copied_for_each_task(passes):
    passes(
        """
        import functools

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
        """,
        ranks=3,
    )


def test_a_module_keeps_its_own_globals_and_a_shared_generator_is_pointed_out(passes, tmp_path):
    (tmp_path / "library.py").write_text(
        "STATE = None\n"
        "def start():\n    global STATE\n    STATE = 'started'\n"
        "def reader():\n    return lambda: STATE\n"
    )
    outcome = passes("""
        import library, random

        rng = random.Random()
        with pi.Farm(initializer=library.start, isolate=True) as farm:
            assert farm.submit(library.reader()).result() == "started"
            farm.submit(lambda: rng.random())
        """)
    assert "global random generator 'rng'" in outcome.stderr


def test_changes_within_a_burst_of_submits_arrive(passes):
    passes("""
        import numpy as np

        class Config:
            step = 0

        class Model:
            def __init__(self):
                self.weights, self.rate = bytes(10**6), 0

        def sweep(change):
            futures = []
            for step in range(3):
                futures += [farm.submit(change(step)) for _ in range(5)]
            return futures

        def on_class(step):
            Config.step = step
            return lambda: Config.step

        def on_object(step):
            model.rate = step
            return lambda: model.rate

        def on_array(step):
            field[7] = step
            return lambda: field[7]

        def on_dict(step):
            state["step"] = step
            return lambda: state["step"]

        model, field, state = Model(), np.zeros(10**5), {"data": [0.5] * 10**5}
        with pi.Farm() as farm:
            farm.submit(wait_for, "go")
            sweeps = [sweep(change) for change in (on_class, on_object, on_array, on_dict)]
            Path("go").touch()
            for futures in sweeps:
                assert [future.result() for future in futures] == sorted([0, 1, 2] * 5)
        """)
