import functools
import operator
import time

import numpy as np
import pytest

import pypilot as pi
from pypilot._protocol.collectives import ESCAPE

pytestmark = pytest.mark.mpi(min_size=3)

# Items of 8 bytes: a small message, one that waits to be read, and a meeting.
SIZES = [2, 1000, 10_000]


def team(pilot, function):
    return [pilot.process(function, index) for index in range(1, pilot.size)]


@pytest.mark.parametrize("size", SIZES)
def test_broadcast_scatter_and_gather(pilot, size):
    def work(index):
        for factor, common in out.messages("%d %^lf"):
            rows.write("%s %^lf", f"w{index}", factor * common + shares.read("%^d").sum())

    def main():
        for factor in (2, 3):
            out.broadcast("%d %^lf", factor, np.ones((size // 2, 2)))
            shares.scatter("%^d", [np.ones(size * i, int) for i in range(len(workers))])
            names, arrays = rows.gather("%s %^lf")
            assert names == [f"w{index}" for index in range(pilot.size - 1, 0, -1)]
            for i, array in enumerate(reversed(arrays)):
                assert array.shape == (size // 2, 2) and (array == factor + size * i).all()
        out.close()

    workers = team(pilot, work)
    out, shares = pilot.broadcaster(pi.MAIN, workers), pilot.scatterer(pi.MAIN, workers)
    rows = pilot.gatherer(reversed(workers), pi.MAIN)
    pilot.run(main)


REFERENCE = {
    "+": np.add, "*": np.multiply, "max": np.maximum, "min": np.minimum,
    "&": np.bitwise_and, "|": np.bitwise_or, "^": np.bitwise_xor,
    "&&": np.logical_and, "||": np.logical_or, "^^": np.logical_xor,
}  # fmt: skip
TYPES = {"hhu": "u1", "hd": "i2", "u": "u4", "ld": "i8", "lu": "u8", "f": "f4", "Lf": "g"}


@pytest.mark.parametrize("with_own", [True, False])
@pytest.mark.parametrize("size", [3, 70_000])
def test_every_operator_on_every_type(on_any_hosts, size, with_own):
    pilot = on_any_hosts
    cases = [
        (name, letters)
        for name in REFERENCE
        for letters in TYPES
        if "f" not in letters or name in ("+", "*", "max", "min")
    ]

    def share(index, name, letters):
        values = np.random.default_rng(index).integers(0, 4, size).astype(TYPES[letters])
        if name in ("max", "min") and index == 1:
            values[0] = np.nan if "f" in letters else np.iinfo(values.dtype).max
        return values

    def work(index):
        for name, letters in cases:
            values = share(index, name, letters)
            total.write(f"%{name}/*{letters}", size, values)
            np.testing.assert_equal(values, share(index, name, letters))

    def main():
        for name, letters in cases:
            shares = [share(i, name, letters) for i in range(not with_own, pilot.size)]
            own = {"own": shares[0]} if with_own else {}
            result = total.reduce(f"%{name}/{size}{letters}", **own)
            expected = functools.reduce(REFERENCE[name], shares).astype(TYPES[letters])
            np.testing.assert_array_equal(result, expected, f"{name} {letters}", strict=True)

    total = pilot.reducer(team(pilot, work), pi.MAIN)
    pilot.run(main)


@pytest.mark.parametrize("size", [2, 40_000])
def test_a_narrow_result_never_wraps(on_any_hosts, size):
    pilot = on_any_hosts

    def work(index):
        total.write("%+/*hd", size, np.full(size, 30_000))
        total.write("%*/*d", size, np.full(size, 2**30))
        total.write("%+/*hd", size, np.full(size, {1: 30_000, 2: -30_000}.get(index, 0)))

    def main():
        for fmt in ("%+/*hd", "%*/*d"):
            with pytest.raises(pi.FormatError, match=r"result of reducer .* use a wider type"):
                total.reduce(fmt, size)
        assert set(total.reduce("%+/*hd", size, own=np.full(size, 30_000))) == {30_000}

    total = pilot.reducer(team(pilot, work), pi.MAIN)
    pilot.run(main)


@pytest.mark.parametrize("size", [2, 40_000])
@pytest.mark.parametrize(("fmt", "bits"), [("%+/*ld", 64), ("%+/*hd", 16)])
def test_a_total_may_wrap_only_on_the_way(on_any_hosts, size, fmt, bits):
    pilot, most, escape = on_any_hosts, 2 ** (bits - 1) - 1, ESCAPE >> 64 - bits
    # The last two members meet first, so their sum wraps before it reaches the hub.
    rows = [(0, 1, most), (-most, most, most), (0, escape, 0), (0, 0, escape)]

    def share(index, row):
        return np.full(
            size, {0: row[0], pilot.size - 2: row[1], pilot.size - 1: row[2]}.get(index, 0)
        )

    def work(index):
        for row in rows:
            total.write(fmt, size, share(index, row))

    def main():
        with pytest.raises(pi.FormatError, match=f"to {most}; (reduce floats|use a wider)"):
            total.reduce(fmt, size, own=share(0, rows[0]))
        for row in rows[1:]:
            assert set(total.reduce(fmt, size, own=share(0, row))) == {sum(row)}

    total = pilot.reducer(team(pilot, work), pi.MAIN)
    pilot.run(main)


@pytest.mark.parametrize("size", [2, 10_000])
@pytest.mark.parametrize("letters", ["hd", "ld"])
def test_numpys_add_is_checked_as_a_sum_is(pilot, size, letters):
    term, most = f"%mop/^{letters}", 2 ** {"hd": 15, "ld": 63}[letters] - 1

    def work(index):
        for item in (most, 1):
            total.write(term, np.add, np.full(size, item))

    def main():
        with pytest.raises(pi.FormatError, match="is outside"):
            total.reduce(term, np.add, own=np.full(size, most))
        assert set(total.reduce(term, np.add, own=np.full(size, 1))) == {pilot.size}

    total = pilot.reducer(team(pilot, work), pi.MAIN)
    pilot.run(main)


@pytest.mark.parametrize("size", [2, 10_000])
def test_functions_are_compared_and_get_arrays_in_their_own_order(pilot, size):
    ones = np.ones((size, 2), order="F")

    def added(extra):
        return lambda left, right: left + right + extra * left.flags.f_contiguous

    def work(index):
        total.write("%mop/^lf %+/f", added(1), ones, 2.0**40 + 0.5)

    def main():
        for other in (np.add, added(2)):
            with pytest.raises(pi.FormatMismatch, match=r"(?s)<lambda>#.* the same function"):
                total.reduce("%mop/^lf %+/f", other)
        table, number = total.reduce("%mop/^lf %+/f", added(1))
        assert table.flags.f_contiguous and set(table.flat) == {2 * pilot.size - 3}
        assert number == (pilot.size - 1) * (2.0**40 + 0.5)

    total = pilot.reducer(team(pilot, work), pi.MAIN)
    pilot.run(main)


@pytest.mark.parametrize("size", SIZES)
def test_a_function_combines_in_rim_order(pilot, size):
    def append_digits(left, right):
        left *= 10 ** len(str(right[0]))
        return left + right

    def work(index):
        total.write("%mop/*ld %+/m", append_digits, size, np.full(size, index), "c16", 1j)
        total.write("%mop/o", operator.add, [index])

    def main():
        own = np.full(size, 9)
        digits, spin = total.reduce("%mop/*ld %+/m", append_digits, size, "c16", own=(own, 1))
        assert set(digits) == {int("9123456"[: pilot.size])} and set(own) == {9}
        assert spin == 1 + (pilot.size - 1) * 1j
        assert total.reduce("%mop/o", operator.add) == list(range(1, pilot.size))

    total = pilot.reducer(team(pilot, work), pi.MAIN)
    pilot.run(main)


@pytest.mark.parametrize("size", SIZES)
def test_a_worker_can_be_the_hub(pilot, size):
    def hub():
        out.broadcast("%*lf", size, np.ones(size))
        assert set(total.reduce("%+/*lf", size)) == {2}

    def rim():
        total.write("%+/*lf", size, out.read("%*lf", size))

    other, centre = pilot.process(rim), pilot.process(hub)
    out, total = (
        pilot.broadcaster(centre, [other, pi.MAIN]),
        pilot.reducer([pi.MAIN, other], centre),
    )
    pilot.run(rim)


@pytest.mark.parametrize("size", SIZES)
def test_formats_are_compared_in_every_bundle(pilot, size):
    ones = np.ones(size)

    def work(index):
        for bundle in (out, shares):
            with pytest.raises(pi.FormatMismatch, match="MAIN wrote"):
                bundle.read("%*ld", size)
            assert bundle.read("%*lf", size).sum() == size
        rows.write("%*lf", size, ones)
        total.write("%+/*lf", size, ones)

    def main():
        out.broadcast("%*lf", size, ones)
        shares.scatter("%*lf", size, [ones] * len(workers))
        with pytest.raises(pi.FormatMismatch, match="MAIN reads"):
            rows.gather("%*ld", size)
        assert np.sum(rows.gather("%*lf", size)) == size * len(workers)
        with pytest.raises(pi.FormatMismatch, match="%max/"):
            total.reduce("%max/*lf", size)
        assert set(total.reduce("%+/*lf", size)) == {len(workers)}

    workers = team(pilot, work)
    out, shares = pilot.broadcaster(pi.MAIN, workers), pilot.scatterer(pi.MAIN, workers)
    rows, total = pilot.gatherer(workers, pi.MAIN), pilot.reducer(workers, pi.MAIN)
    pilot.run(main)


def test_a_gather_that_times_out_loses_nothing(pilot):
    def work(index):
        if index == 2:
            go.read("%d")
        rows.write("%d", index)
        rows.close()

    def main():
        with pytest.raises(TimeoutError, match="P2"):
            rows.gather("%d", timeout=0.1)
        go.write("%d", 0)
        assert rows.gather("%d") == list(range(1, pilot.size))
        with pytest.raises(pi.ChannelClosed):
            rows.gather("%d")

    workers = team(pilot, work)
    rows, go = pilot.gatherer(workers, pi.MAIN), pilot.channel(pi.MAIN, workers[1])
    pilot.run(main)


def test_select_serves_ready_channels_in_turn(buffered):
    def work(index):
        go.read("%d")
        for _ in range(20):
            ready.write("%d", index)
        ready.close()
        written.write("%d", 0)

    def main():
        assert ready.try_select() is None
        with pytest.raises(TimeoutError):
            ready.select(timeout=0.01)
        go.broadcast("%d", 0)
        written.gather("%d")
        served = [ready[ready.select()].read("%d") for _ in range(20 * len(ready))]
        assert served == list(range(1, buffered.size)) * 20
        assert ready.try_select() is None
        with pytest.raises(pi.ChannelClosed):
            ready.select()

    workers = team(buffered, work)
    ready = buffered.selector([buffered.channel(worker, pi.MAIN) for worker in workers])
    go, written = buffered.broadcaster(pi.MAIN, workers), buffered.gatherer(workers, pi.MAIN)
    buffered.run(main)


def test_select_passes_over_channels_that_close_while_it_waits(pilot):
    def work(index):
        time.sleep(0.03 * index)
        if index == 2:
            ready.write("%d", 5)
        ready.close()

    def main():
        assert ready.select() == 1 and ready[1].read("%d") == 5
        with pytest.raises(pi.ChannelClosed):
            ready.select()

    ready = pilot.selector([pilot.channel(worker, pi.MAIN) for worker in team(pilot, work)])
    pilot.run(main)


@pytest.mark.parametrize("size", [4, 70_000])
def test_bytes_and_unaligned_arrays_reduce(on_any_hosts, size):
    pilot = on_any_hosts

    def work(index):
        unaligned = np.frombuffer(bytes(8 * size + 1), "i8", offset=1)
        total.write("%|/*b %+/*ld", size, bytes([1 << index]) * size, size, unaligned)

    def main():
        bits, zeros = total.reduce("%|/*b %+/*ld", size, size)
        assert bits == bytes([2**pilot.size - 2]) * size and not zeros.any()

    total = pilot.reducer(team(pilot, work), pi.MAIN)
    pilot.run(main)


def test_repeated_small_collectives(pilot):
    def work(index):
        for number, factor in out.messages("%d %lf"):
            total.write("%+/d %max/lf", number, factor * index)
            rows.write("%2hd", pairs.read("%2hd"))

    def main():
        rim = pilot.size - 1
        for number in range(100):
            out.broadcast("%d %lf", number, 0.5)
            assert total.reduce("%+/d %max/lf", own=(1, 0)) == (rim * number + 1, rim / 2)
            pairs.broadcast("%2hd", np.array([number, 1], "i2"))
            assert np.sum(rows.gather("%2hd")) == rim * (number + 1)
        with pytest.raises(pi.FormatError):
            out.broadcast("%d %lf", 0.5, 0.5)
        out.close()
        with pytest.raises(pi.ChannelClosed):
            out.broadcast("%d %lf", 0, 0.5)

    workers = team(pilot, work)
    out, pairs = pilot.broadcaster(pi.MAIN, workers), pilot.broadcaster(pi.MAIN, workers)
    total, rows = pilot.reducer(workers, pi.MAIN), pilot.gatherer(workers, pi.MAIN)
    pilot.run(main)
