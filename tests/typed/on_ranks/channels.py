"""Typed channels, overlapping writes, `out=`, a selector's messages and `^` in reducers."""

import operator

import numpy as np
import pytest
from numpy.typing import NDArray

import pypilot as pi
from tests.typed.values import GRID, UNCHANGED, assert_same

pytestmark = pytest.mark.mpi(min_size=4)


def test_values_of_every_type_arrive(pilot):
    def produce():
        for channel, (_, values) in zip(channels, UNCHANGED, strict=True):
            for value in values:
                channel.send(value)
            channel.close()

    def main():
        for channel, (_, values) in zip(channels, UNCHANGED, strict=True):
            for arrived, sent in zip(channel, values, strict=True):
                assert_same(arrived, sent)
            with pytest.raises(pi.ChannelClosed):
                channel.receive()

    worker = pilot.process(produce)
    channels = [pilot.channel(worker, pi.MAIN, carries=kind) for kind, _ in UNCHANGED]
    pilot.run(main)


def test_the_wrong_kind_of_call_shows_the_right_one(buffered):
    def refused(words, call, *arguments):
        with pytest.raises(pi.PilotError, match=words):
            call(*arguments)

    def work():
        refused(r"carries int.* Use receive\(\) in place of read", typed.read, "%d")
        refused("for value in channel", typed.messages, "%d")
        refused(r"Use read\(fmt\) in place of receive", plain.receive)
        refused(r"Use messages\(fmt\)", iter, plain)
        refused("only its writer", typed.send, 1)
        refused("takes no format", over_typed.messages, "%d")
        refused("Give their format", over_plain.messages)
        assert typed.receive() == 1 and not typed.has_data()
        with pytest.raises(TimeoutError):
            typed.receive(0.01)

    def main():
        refused(r"Use send\(value\) in place of write", typed.write, "%d", 1)
        refused(r"Use sending\(value\)", typed.writing, "%d", 1)
        refused(r'Use write\("%s", value\) .* carries=str', plain.send, "a")
        refused(r'Use writing\("%lf", value\)', plain.sending, 0.5)
        refused("carries=int: 'a' is no int", typed.send, "a")
        refused("only its reader", typed.receive)
        typed.send(1)

    worker = buffered.process(work)
    typed, plain = buffered.channel(pi.MAIN, worker, carries=int), buffered.channel(pi.MAIN, worker)
    refused("must be a list", buffered.selector, typed)
    over_typed, over_plain = buffered.selector([typed]), buffered.selector([plain])
    buffered.run(main)


def test_a_selector_yields_messages_until_all_are_closed(pilot):
    def work(index):
        for number in range(100 * index):
            typed.send((index, number))
        typed.close()
        plain.write("%*d", 2, [index, 7])
        plain.close()

    def main():
        arrived = list(typed.messages())
        for index in range(3):
            own = [value for source, value in arrived if source == index]
            assert own == [(index, number) for number in range(100 * index)]
        rows = sorted((index, row.tolist()) for index, row in plain.messages("%*d", 2))
        assert rows == [(index, [index, 7]) for index in range(3)]
        assert list(empty.messages()) == list(empty.messages("%d")) == []
        assert [type(channel) for channel in typed] == [pi.TypedChannel] * 3

    workers = [pilot.process(work, index) for index in range(3)]
    typed = pilot.selector(pilot.channel(w, pi.MAIN, carries=tuple[int, int]) for w in workers)
    plain = pilot.selector(pilot.channel(w, pi.MAIN) for w in workers)
    empty = pilot.selector([])
    pilot.run(main)


def test_a_ring_passes_values_as_they_were_on_entry(pilot):
    def step(index):
        before = (index - 1) % 4
        for length in (0, 3, 513, 300_000):
            row = np.full(length, float(index))
            with plain[index].writing("%^lf %o", row, {"row": row}), typed[index].sending(row):
                row += 100
                # In another order than they were begun.
                assert typed[before].receive(out=row) is row
                first, second = plain[before].read("%^lf %o")
            for arrived in (row, first, second["row"]):
                assert arrived.shape == (length,) and (arrived == before).all()

    ring = [pi.MAIN, *(pilot.process(step, index) for index in range(1, 4))]
    ends = list(zip(ring, ring[1:] + ring[:1], strict=True))
    plain = [pilot.channel(*pair) for pair in ends]
    typed = [pilot.channel(*pair, carries=NDArray[np.float64]) for pair in ends]
    pilot.run(step, 0)


def test_overlapping_writes_keep_their_order_and_begin_on_a_full_channel(buffered):
    def work():
        go.receive()
        assert [out.read("%d") for _ in range(65)] == list(range(65))
        assert [out.read("%^lf").flat[-1] for _ in range(4)] == [5999, -5999, 1, 2 * 5999]

    def main():
        for number in range(64):
            out.write("%d", number)
        with out.writing("%d", 64):
            go.send(True)
        with out.writing("%^lf", GRID), out.writing("%^lf", -GRID):
            out.write("%^lf", [1])
            out.write("%^lf", 2 * GRID)
        out.close()
        with pytest.raises(pi.ChannelClosed), out.writing("%d", 1):
            pytest.fail("the block ran")

    worker = buffered.process(work)
    out, go = buffered.channel(pi.MAIN, worker), buffered.channel(pi.MAIN, worker, carries=bool)
    buffered.run(main)


def test_an_overlap_is_refused_where_two_channels_would_share_a_tag(buffered):
    def main():
        with pytest.raises(pi.PilotError, match="tells only 2 channels apart"):
            ways[0].sending(GRID).__enter__()
        with ways[1].sending(GRID):
            pass

    worker = buffered.process(lambda: assert_same(ways[1].receive(), GRID))
    ways = [buffered.channel(pi.MAIN, worker, carries=np.ndarray) for _ in range(3)]
    buffered._context.transport.bulk_lanes = 2
    buffered.run(main)


def test_a_block_that_raises_does_not_wait_and_its_message_arrives(pilot):
    def work():
        go.receive()
        assert_same(out.receive(), GRID)

    def main():
        with pytest.raises(KeyError), out.sending(GRID):
            raise KeyError
        go.send(True)

    worker = pilot.process(work)
    out, go = (pilot.channel(pi.MAIN, worker, carries=kind) for kind in (np.ndarray, bool))
    pilot.run(main)


def test_out_is_filled_or_refused_and_nothing_is_lost(pilot):
    big = np.arange(20_000.0).reshape(100, 200)
    arrays = [GRID[:2, :3], GRID, big, np.zeros((0, 2)), np.array(1.5)]

    def work():
        for array in arrays:
            for out in (np.empty(array.shape), np.empty((*array.shape, 2))[..., 0]):
                with pytest.raises(pi.FormatMismatch, match=r"with shape \(7,\), at .*channels"):
                    spread.read("%^lf", out=np.empty(7))
                assert spread.read("%^lf", out=out) is out and (out == array).all()
        for fmt, out, words in [
            ("%^lf", np.empty(3, "f4"), "holds float32"),
            ("%^lf", np.broadcast_to(0.0, 3), "read-only"),
            ("%^lf", [0.0], "takes a NumPy array"),
            ("%^lf", np.ma.zeros(3), "without a mask"),
            ("%lf", np.empty(1), "one array"),
            ("%^lf %d", np.empty(1), "one array"),
        ]:
            with pytest.raises(pi.FormatError, match=words):
                spread.read(fmt, out=out)
        assert spread.read("%*m", 2, "c16", out=np.empty(2, "c16")).tolist() == [1j, 2]
        assert spread.read("%^b", out=np.empty(2, "u1")).tobytes() == b"ab"
        with pytest.raises(pi.FormatMismatch, match="an array of float64"):
            items.receive(out=np.empty(GRID.shape, "i8"))
        assert_same(items.receive(out=np.empty(GRID.shape)), GRID)

    def main():
        for array in arrays:
            spread.broadcast("%^lf", array)
            spread.broadcast("%^lf", array)
        spread.broadcast("%*m", 2, "c16", [1j, 2])
        spread.broadcast("%^b", b"ab")
        for _ in workers:
            items.send(GRID)

    workers = [pilot.process(work) for _ in range(2)]
    spread, items = pilot.broadcaster(pi.MAIN, workers), pilot.queue(pi.MAIN, workers, np.ndarray)
    pilot.run(main)


SHAPES = [(), (0, 2), (5,), (2, 3), (30, 40), (100, 10, 20)]


def reduce_every_shape(pilot):
    def share(shape, index):
        return np.asarray(np.arange(np.prod(shape, dtype=int)).reshape(shape[::-1]).T + index)

    def work(index):
        for shape in SHAPES:
            total.write("%+/^lf", share(shape, index))
            total.write("%+/d %max/^d %mop/^lf", 1, share(shape, index), np.add, np.ones(3))
        total.write("%mop/^ld %mop/o %|/^b", np.matmul, [[1, index], [0, 1]], max, index, b"\1\2")

    def main():
        for shape in SHAPES:
            expected = sum(share(shape, index) for index in range(4))
            assert_same(total.reduce("%+/^lf", own=share(shape, 0)), np.asarray(expected, float))
            count, most, threes = total.reduce("%+/d %max/^d %mop/^lf", np.add)
            assert_same(most, share(shape, 3).astype("i4"))
            assert (count, threes.tolist()) == (3, [3, 3, 3])
        product, *rest = total.reduce("%mop/^ld %mop/o %|/^b", operator.matmul, max)
        assert (product.tolist(), rest) == ([[1, 6], [0, 1]], [3, b"\1\2"])
        assert_same(alone.reduce("%+/^lf", own=GRID), GRID)

    workers = [pilot.process(work, index) for index in range(1, 4)]
    total, alone = pilot.reducer(workers, pi.MAIN), pilot.reducer([], pi.MAIN)
    pilot.run(main)


def test_a_reduce_keeps_the_shape(pilot):
    reduce_every_shape(pilot)


def test_a_reduce_keeps_the_shape_on_any_hosts(on_any_hosts):
    reduce_every_shape(on_any_hosts)


def test_a_wrong_shape_of_own_loses_nothing(pilot):
    def work():
        with pytest.raises(pi.PilotError, match=r"Call write\(\)"):
            total.writing("%+/^lf", GRID)
        total.write("%+/^lf", GRID)

    def main():
        with pytest.raises(pi.FormatMismatch, match=r"own=  \(100, 60\)\n  P1 wrote +\(60, 100\)"):
            total.reduce("%+/^lf", own=GRID.T)
        assert_same(total.reduce("%+/^lf", own=GRID), 3 * GRID)

    total = pilot.reducer([pilot.process(work) for _ in range(2)], pi.MAIN)
    pilot.run(main)


@pytest.mark.parametrize("carries", [np.ndarray, NDArray[np.float64], object])
def test_an_array_keeps_its_memory_order_and_fills_out_in_any(buffered, carries):
    tables = [np.arange(2.0 * rows).reshape(2, rows).T for rows in (3, 3000)]
    orders = "" if carries is object else "CF"

    def work():
        for table in tables:
            for _ in range(1 + len(orders)):
                channel.send(table)

    def main():
        for table in tables:
            arrived = channel.receive()
            assert arrived.flags.f_contiguous and (arrived == table).all()
            for order in orders:
                assert (channel.receive(out=np.empty(table.shape, order=order)) == table).all()

    channel = buffered.channel(buffered.process(work), pi.MAIN, carries=carries)
    buffered.run(main)
