import threading
import time

import numpy as np
import pytest

import pypilot as pi

pytestmark = pytest.mark.mpi(min_size=3)

MESSAGES = [
    ("%d", (), 7),
    ("%d", (), -8),
    ("%lf", (), 0.5),
    ("%s", (), "grüß 🙂"),
    ("%s", (), "long" * 50_000),
    ("%s", (), ""),
    ("%s", (), "x" * 4096),
    ("%s", (), "x" * 4097),
    ("%o", (), {"x": [1, None]}),
    ("%o", (), None),
    ("%o", (), np.arange(5000.0)),
    ("%o", (), np.arange(5.0)),
    ("%*d", (3,), np.array([1, 2, 3], "i4")),
    ("%*d", (3,), np.array([4, 5, 6], "i4")),
    ("%*d", (2,), np.array([7, 8], "i4")),
    ("%^lf", (), np.zeros((0, 3))),
    ("%^lf", (), np.ones((2, 3))),
    ("%^lf", (), np.arange(6.0).reshape(3, 2).T),
    ("%^lf", (), np.arange(6.0).reshape(3, 2)),
    ("%^lf", (), np.arange(512.0)),
    ("%^lf", (), np.arange(513.0)),
    ("%^lf", (), -np.arange(513.0)),
    ("%^lf", (), np.arange(1026.0)[::2]),
    ("%^Lf", (), np.ones((30, 20), "g")),
    ("%^Lf", (), np.zeros((30, 20), "g")),
    ("%^Lf", (), np.eye(20, 30, dtype="g").T),
    ("%^Lf", (), np.eye(20, 30, dtype="g")),
    ("%^ld", (), np.arange(400_000, dtype=">i8").reshape(2, -1).T[::3]),
    ("%^m", ("c16",), np.array([1j, 2])),
]


def pair(pilot, function):
    worker = pilot.process(function, name="worker")
    return pilot.channel(pi.MAIN, worker, "out"), pilot.channel(worker, pi.MAIN, "back")


def test_messages_of_every_kind_go_there_and_back(pilot):
    def echo():
        for fmt, args, _ in MESSAGES:
            back.write(fmt, *args, out.read(fmt, *args))

    def main():
        arrived = []
        for fmt, args, value in MESSAGES:
            out.write(fmt, *args, value)
            arrived.append(back.read(fmt, *args))
        for value, (_, _, sent) in zip(arrived, MESSAGES, strict=True):
            np.testing.assert_equal(value, sent)
            assert np.shape(value) == np.shape(sent)
        return "done"

    out, back = pair(pilot, echo)
    assert pilot.run(main) == ("done" if pilot.is_main else None)


def test_a_stream_stays_in_order_until_its_close(pilot):
    def produce():
        for number in range(300):
            back.write("%d %^b", number, bytes(number * 20))
        back.close()
        back.close()
        with pytest.raises(pi.ChannelClosed, match="after the last write"):
            back.write("%d %^b", 0, b"")

    def main():
        sizes = [(number, len(data)) for number, data in back.messages("%d %^b")]
        assert sizes == [(number, number * 20) for number in range(300)]
        assert not back.has_data()
        with pytest.raises(pi.ChannelClosed, match="'back'"):
            back.read("%d")

    _, back = pair(pilot, produce)
    pilot.run(main)


def test_a_stream_on_any_hosts(on_any_hosts):
    test_a_stream_stays_in_order_until_its_close(on_any_hosts)


def test_transfers_are_cut_into_pieces(on_any_hosts, monkeypatch):
    pilot = on_any_hosts
    monkeypatch.setattr("pypilot._transport.mpi.PIECE_BYTES", 1001)
    array = np.arange(20_000.0)
    worker = pilot.process(lambda: total.write("%+/*lf", 20_000, out.read("%^lf") + to.read("%o")))
    out, to = pilot.channel(pi.MAIN, worker), pilot.broadcaster(pi.MAIN, [worker])
    total = pilot.reducer([worker], pi.MAIN)

    def main():
        out.write("%^lf", array)
        to.broadcast("%o", array)
        assert (total.reduce("%+/*lf", 20_000, own=array) == 3 * array).all()

    pilot.run(main)


@pytest.mark.parametrize("size", [1, 100_000])
def test_a_timeout_and_a_mismatch_lose_nothing(pilot, size):
    def answer():
        out.read("%d")
        back.write("%^i", np.arange(size))

    def main():
        for timeout in (0, 0.05):
            with pytest.raises(TimeoutError, match="'back'"):
                back.read("%^d", timeout=timeout)
        assert not back.has_data()
        out.write("%d", 0)
        with pytest.raises(pi.FormatMismatch) as caught:
            back.read("%^lf")
        assert str(caught.value).startswith(
            "format mismatch on channel 'back' (worker -> MAIN)\n"
            '  worker wrote  "%^i"   an array of int32\n'
            '  MAIN reads    "%^lf"  an array of float64, at '
        )
        assert f"channels.py:{caught.traceback[0].lineno + 1}\n" in str(caught.value)
        assert back.has_data()
        assert back.read("%^d", timeout=30).sum() == sum(range(size))

    out, back = pair(pilot, answer)
    pilot.run(main)


def test_checks_hold_once_a_format_is_familiar(buffered):
    def produce():
        for number in range(3):
            back.write("%d", number)
        for bad in [(1.0,), (2**31,), (), (1, 2)]:
            with pytest.raises(pi.FormatError):
                back.write("%d", *bad)
        back.write("%u", 3)

    def main():
        assert [back.read("%d") for _ in range(3)] == [0, 1, 2]
        with pytest.raises(pi.FormatMismatch):
            back.read("%d")
        assert back.read("%u") == 3

    _, back = pair(buffered, produce)
    buffered.run(main)
    with pytest.raises(pi.PilotError, match="has finished"):
        back.read("%d") if buffered.is_main else back.write("%d", 1)


@pytest.mark.parametrize(
    ("fmt", "value"),
    [("%d", 1), ("%s", "one"), ("%o", [1]), ("%^lf", np.ones(2)), ("%^lf", np.ones(9000))],
)
def test_a_familiar_read_times_out_once_and_loses_nothing(buffered, fmt, value):
    def answer():
        for _ in out.messages("%d"):
            back.write(fmt, value)
        back.write("%u", 3)

    def main():
        for _ in range(3):
            out.write("%d", 0)
            np.testing.assert_equal(back.read(fmt, timeout=30), value)
            began = time.monotonic()
            with pytest.raises(TimeoutError, match=r"'back'.* within 0\.02 s"):
                back.read(fmt, timeout=0.02)
            assert time.monotonic() - began >= 0.02
        with pytest.raises(pi.PilotError, match="a timeout is a number"):
            back.read(fmt, timeout=-1)
        out.close()
        with pytest.raises(pi.FormatMismatch):
            back.read(fmt, timeout=30)
        assert back.read("%u") == 3

    out, back = pair(buffered, answer)
    buffered.run(main)


class Counted:
    """Arrives as the number of times that any such object has been pickled."""

    times = 0

    def __reduce__(self):
        Counted.times += 1
        return int, (Counted.times,)


class Broken:
    def __reduce__(self):
        return int, ("no number",)


def test_a_familiar_object_is_pickled_once_and_its_faults_cost_one_message(buffered):
    sizes = [0, 0, 9000, 0, 9000]

    def produce():
        for size in sizes:
            back.write("%o", (Counted(), "x" * size))
        with pytest.raises(pi.FormatError, match="cannot be pickled"):
            back.write("%o", (Counted(), lambda: 0))
        back.write("%o", Broken())
        back.write("%o", Counted())

    def main():
        assert [back.read("%o") for _ in sizes] == [(n, "x" * s) for n, s in enumerate(sizes, 1)]
        with pytest.raises(ValueError, match="no number"):
            back.read("%o")
        assert back.read("%o") == len(sizes) + 2

    _, back = pair(buffered, produce)
    buffered.run(main)


def test_a_familiar_write_lets_a_foreign_exception_through(buffered):
    class Interrupted(str):
        tries = 0

        def encode(self, *_):
            self.tries += 1
            raise TimeoutError("as from an alarm")

    def produce():
        back.write("%s", "first")
        interrupted = Interrupted()
        with pytest.raises(TimeoutError, match="alarm"):
            back.write("%s", interrupted)
        back.write("%s", f"tried {interrupted.tries}")

    def main():
        assert [back.read("%s"), back.read("%s")] == ["first", "tried 1"]

    _, back = pair(buffered, produce)
    buffered.run(main)


def test_familiar_formats_of_several_terms_keep_their_checks(buffered):
    rows = [(n, "x" * size, np.arange(float(n))) for n, size in enumerate([0, 5, 9000, 2, 0])]

    def produce():
        for row in rows:
            back.write("%d %s %^lf", *row)
        for bad in [(1, "x"), (1, "x", [], 2), (1.5, "x", []), (1, b"x", []), (1, "x", 3.0)]:
            with pytest.raises(pi.FormatError):
                back.write("%d %s %^lf", *bad)
        back.write("%u %s %^lf", *rows[1])

    def main():
        np.testing.assert_equal([back.read("%d %s %^lf") for _ in rows], rows)
        with pytest.raises(pi.FormatMismatch):
            back.read("%d %s %^lf")
        np.testing.assert_equal(back.read("%u %s %^lf"), rows[1])

    _, back = pair(buffered, produce)
    buffered.run(main)


def test_arrays_arrive_as_their_shapes_change_and_settle(buffered):
    sizes = [*range(250), *[7] * 250, 600, 3, 600, 3]

    def produce():
        for number, size in enumerate(sizes):
            back.write("%^lf", np.full(size, float(number)))

    def main():
        arrived = [back.read("%^lf").tolist() for _ in sizes]
        assert arrived == [[number] * size for number, size in enumerate(sizes)]

    _, back = pair(buffered, produce)
    buffered.run(main)


def test_a_second_thread_is_refused(buffered):
    def main():
        first = threading.Thread(target=lambda: got.append(back.read("%d")))
        first.start()
        while not buffered._job.context.node.current_wait:
            time.sleep(0.001)
        with pytest.raises(pi.PilotError, match="one thread at a time"):
            out.write("%d", 1)
        comm.send("go", 1)
        first.join()
        assert got == [5]

    from mpi4py.MPI import COMM_WORLD as comm

    got = []
    out, back = pair(buffered, lambda: (comm.recv(source=0), back.write("%d", 5)))
    buffered.run(main)


def test_a_job_can_run_on_each_part_of_a_communicator():
    from mpi4py.MPI import COMM_WORLD as world

    part = world.Split(world.rank % 2)
    pilot = pi.configure([], comm=part)
    workers = [pilot.process(lambda: total.write("%+/d", world.rank)) for _ in range(part.size - 1)]
    total = pilot.reducer(workers, pi.MAIN)
    result = pilot.run(lambda: total.reduce("%+/d", own=world.rank))
    assert result == (sum(range(world.rank, world.size, 2)) if part.rank == 0 else None)
    part.Free()


def test_a_closed_selector_closes_a_familiar_channel_too(buffered):
    def main():
        assert back.read("%d") == 0
        ready.close()
        out.write("%d", 0)
        for _ in range(50):
            with pytest.raises(pi.ChannelClosed):
                back.read("%d")

    out, back = pair(buffered, lambda: (back.write("%d", 0), out.read("%d"), back.close()))
    ready = buffered.selector([back])
    buffered.run(main)
