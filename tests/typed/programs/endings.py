"""Runs one job on three ranks, which ends in a report or a warning: `endings.py NAME`."""

import sys
import time

import numpy as np

import pypilot as pi

BIG = np.zeros(100_000)


def both_send_first(index):
    if index < 2:
        arrays[index].send(BIG)


def read_after_the_block(index):
    if index < 2:
        with arrays[index].sending(BIG):
            pass
        arrays[1 - index].receive()


def never_closed(index):
    if index:
        for number in tasks:
            results.send(number)
        results.close()
    else:
        for number in range(50):
            tasks.send(number)
        list(results.messages())


def returns_without_closing(index):
    if index:
        list(tasks)
    else:
        tasks.send(1)


def full(index):
    if index:
        for _ in bounded:
            results.send(1)
    else:
        for number in range(1000):
            bounded.send(number)


def held_at_the_end(index):
    if index == 0:
        tasks.send(1)
    elif index == 1:
        arrays[0].receive()


def unread(index):
    if index == 0:
        for number in range(5):
            tasks.send(number)
        try:
            with arrays[0].sending(BIG):
                raise KeyError
        except KeyError:
            pass
    elif index == 1:
        tasks.receive()


def never_entered(index):
    if index == 0:
        arrays[0].sending(BIG)
        arrays[1].receive()
    elif index == 1:
        arrays[1].send(arrays[0].receive())


def kept_but_never_entered(index):
    global kept
    if index == 0:
        kept = tasks.sending(1)


def first_find_ends_the_search(index):
    if index:
        for number in tasks:
            results.send(number)
        results.close()
        return
    for number in range(1000):
        tasks.send(number)
    tasks.close()
    found = results.messages()
    next(found)
    dropped = tasks.discard()
    assert dropped > 0 and 1 + len(list(found)) + dropped == 1000


def shapes_differ(index):
    if index:
        total.write("%+/^lf", BIG[:3] if index == 1 else BIG)
    else:
        total.reduce("%+/^lf")


def slow_but_sound(index):
    """One reader waits long for a writer that serves the other from inside one long wait."""
    if index == 0:
        for number in range(3):
            tasks.send(number)
        tasks.close()
        assert sorted(number for _, number in results.messages()) == [0, 1, 2]
        return
    taken = []
    for number in tasks:
        time.sleep(0.6)
        taken.append(number)
    for number in taken:
        results.send(number)
    results.close()


def many(index):
    if index:
        for number in tasks:
            results.send(number)
        results.close()
    else:
        for number in range(int(sys.argv[2])):
            tasks.send(number)
        tasks.close()
        assert sorted(number for _, number in results.messages()) == list(range(int(sys.argv[2])))
    if index < 2:
        with arrays[index].sending(BIG):
            arrays[1 - index].receive()


pilot = pi.configure()
part = globals()[sys.argv[1]]
workers = [pilot.process(part, index) for index in (1, 2)]
tasks = pilot.queue(pi.MAIN, workers, carries=int, name="tasks")
bounded = pilot.queue(pi.MAIN, workers, carries=int, capacity=2, name="bounded")
results = pilot.selector(pilot.channel(worker, pi.MAIN, carries=int) for worker in workers)
arrays = [
    pilot.channel(pi.MAIN, workers[0], "there", carries=np.ndarray),
    pilot.channel(workers[0], pi.MAIN, "back", carries=np.ndarray),
]
total = pilot.reducer(workers, pi.MAIN)
pilot.run(part, 0)
