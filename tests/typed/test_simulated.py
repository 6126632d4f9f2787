"""Queues and overlapping writes in many orders."""

import random

import numpy as np
import pytest

import pypilot as pi
from pypilot import testing

ITEMS = 12


def two_stages(capacity, services):
    """MAIN queues for two readers, who queue for two more. Return what each of those took."""

    def take(queue, index):
        chance = random.Random(index)
        while True:
            try:
                if chance.random() < 0.3:
                    queue.has_data()
                yield queue.receive(chance.choice([None, None, 0, 0.01]))
            except TimeoutError:
                pass
            except pi.ChannelClosed:
                return

    def forward(index):
        for number in take(first, index):
            with second[index].sending(np.full(600 * (number % 2) + 1, number)):
                pass
        second[index].close()

    def collect(index):
        results.send([int(row[-1]) for row in take(second[index], 2 + index)])
        results.close()

    def main():
        for number in range(ITEMS):
            first.send(number)
        first.close()
        return [taken for _, taken in sorted(results.messages())]

    pilot = pi.configure([], services=services)
    middle, last = ([pilot.process(f, index) for index in (0, 1)] for f in (forward, collect))
    first = pilot.queue(pi.MAIN, middle, int, capacity)
    second = [pilot.queue(a, [b], np.ndarray, capacity) for a, b in zip(middle, last, strict=True)]
    results = pilot.selector(pilot.channel(reader, pi.MAIN, carries=list) for reader in last)
    return pilot.run(main)


@pytest.mark.parametrize(
    ("capacity", "services", "runs"),
    [
        (2, "", 8),
        *(pytest.param(*case, 20, marks=pytest.mark.long) for case in [(1, "d"), (None, "")]),
    ],
)
def test_each_item_goes_to_one_reader_in_every_order(capacity, services, runs, capfd):
    outcomes = testing.explore(two_stages, capacity, services, size=5, runs=runs)
    for left, right in outcomes:
        assert sorted(left + right) == list(range(ITEMS))
        assert left == sorted(left) and right == sorted(right)
    assert len({tuple(left) for left, _ in outcomes}) > 1
    assert "warning" not in capfd.readouterr().err


def both_write_first():
    def step(index):
        ways[index].write("%^lf", np.zeros(513))

    pilot = pi.configure([])
    other = pilot.process(step, 1)
    ways = [pilot.channel(pi.MAIN, other), pilot.channel(other, pi.MAIN)]
    pilot.run(step, 0)


def test_the_advice_for_two_that_write_first_shows_writing():
    with pytest.raises(pi.Deadlock, match=r'with outgoing\.writing\("%\^lf", \.\.\.\):'):
        testing.run(both_write_first, size=2)
