import ctypes
import random
import signal
import time

import numpy as np
import pytest

import pypilot as pi

pytestmark = pytest.mark.mpi(min_size=4)


def farm_out(pilot, work, readers=3, carries=int, capacity=None):
    workers = [pilot.process(work, index) for index in range(readers)]
    results = pilot.selector(pilot.channel(worker, pi.MAIN, carries=object) for worker in workers)
    return pilot.queue(pi.MAIN, workers, carries, capacity), results


def test_a_master_may_send_everything_before_it_reads(pilot):
    def work(_):
        results.send(list(tasks))
        results.close()

    def main():
        for number in range(3000):
            tasks.send(number)
        tasks.close()
        shares = [share for _, share in results.messages()]
        assert all(share == sorted(share) for share in shares)
        assert sorted(number for share in shares for number in share) == list(range(3000))

    tasks, results = farm_out(pilot, work)
    pilot.run(main)


@pytest.mark.parametrize("capacity", [None, 1, 5])
def test_no_item_is_lost_or_repeated_by_timeouts_and_polls(pilot, capacity):
    def work(index):
        chance, taken = random.Random(index), []
        # One reader leaves early.
        while index or len(taken) < 5:
            try:
                if chance.random() < 0.2:
                    tasks.has_data()
                number, row = tasks.receive(chance.choice([0, 0, 1e-4, 1e-3, None]))
            except TimeoutError:
                continue
            except pi.ChannelClosed:
                break
            assert (row == number).all()
            taken.append(number)
        results.send(taken)
        results.close()

    def main():
        chance = random.Random(9)
        for number in range(150):
            row = np.full(chance.choice([1, 600, 40_000]), number)
            tasks.send((number, row))
            row[:] = -1
            time.sleep(chance.choice([0, 0, 0.001]))
        tasks.close()
        assert sorted(n for _, taken in results.messages() for n in taken) == list(range(150))

    tasks, results = farm_out(pilot, work, carries=tuple[int, np.ndarray], capacity=capacity)
    pilot.run(main)


def test_a_busy_reader_holds_no_item(pilot):
    """One reader is busy after an item, and one after a timeout. The third must get the rest."""

    def work(index):
        if index == 0:
            results.send(tasks.receive())
        elif index == 1:
            with pytest.raises(TimeoutError):
                tasks.receive(0.01)
            assert not tasks.has_data()
            results.send(None)
        go.read("%d")
        if index == 2:
            results.send(list(tasks))
        go.read("%d")
        assert list(tasks) == []

    def main():
        results[1].receive()
        for number in range(20):
            tasks.send(number)
        tasks.close()
        assert results[0].receive() == 0
        go.broadcast("%d", 1)
        assert results[2].receive() == list(range(1, 20))
        go.broadcast("%d", 2)

    tasks, results = farm_out(pilot, work)
    go = pilot.broadcaster(pi.MAIN, tasks.readers)
    pilot.run(main)


def test_items_go_out_while_the_writer_computes(buffered, tmp_path_factory):
    def work(_):
        flag = go.receive()
        # The answer may be late on a busy machine, so these are tried until it comes.
        while not tasks.has_data():
            pass
        assert [tasks.receive(), tasks.receive(30), *tasks] == list(range(10))
        flag.touch()

    def main():
        for number in range(10):
            tasks.send(number)
        tasks.close()
        go.send(flag := tmp_path_factory.mktemp("queue") / "done")
        give_up = time.monotonic() + 30
        while not flag.exists():
            assert time.monotonic() < give_up
            time.sleep(0.005)

    tasks, _ = farm_out(buffered, work, readers=1)
    go = buffered.channel(pi.MAIN, tasks.readers[0], carries=object)
    buffered.run(main)


def test_a_timeout_passes_though_the_writer_cannot_answer(buffered):
    def work(index):
        go.read("%d")
        if index == 0:
            time.sleep(0.05)
            try:
                results.send([tasks.receive(0)])
            except TimeoutError:
                results.send([])
        go.read("%d")
        results.send(list(tasks) if index else [])
        results.close()

    def main():
        tasks.send(7)
        tasks.close()
        go.broadcast("%d", 1)
        # A call through PyDLL keeps the interpreter's lock, and so stops the helper thread.
        ctypes.PyDLL(None).usleep(450_000)
        taken = results[0].receive()
        go.broadcast("%d", 2)
        assert taken + [n for _, share in results.messages() for n in share] == [7]

    tasks, results = farm_out(buffered, work, readers=2)
    go = buffered.broadcaster(pi.MAIN, tasks.readers)
    buffered.run(main)


def test_capacity_is_exact_and_a_writer_that_returns_still_serves(pilot):
    def produce():
        for number in range(3):
            tasks.send(number)
        with tasks.sending(3):
            news.send("full")
        tasks.send(4)
        news.send("room")
        tasks.close()
        with pytest.raises(pi.ChannelClosed):
            tasks.send(5)

    def main():
        assert news.receive() == "full"
        assert tasks.receive() == 0
        with pytest.raises(TimeoutError):
            news.receive(0.05)
        assert tasks.receive() == 1
        assert news.receive() == "room"
        assert list(tasks) == [2, 3, 4]

    writer = pilot.process(produce)
    tasks = pilot.queue(writer, [pi.MAIN], carries=int, capacity=3)
    news = pilot.channel(writer, pi.MAIN, carries=str)
    pilot.run(main)


def test_misuse(buffered):
    def refused(words, call, *arguments):
        with pytest.raises(pi.PilotError, match=words):
            call(*arguments)

    def work():
        refused("only its writer, MAIN", tasks.send, 1)
        refused("only its writer", tasks.close)
        refused(r"Use receive\(\)", tasks.read, "%d")
        refused("a timeout is", tasks.receive, -1)

    def main():
        refused("only its readers may: P1", tasks.receive)
        refused(r"Use send\(value\)", tasks.write, "%d", 1)
        refused("would fit carries=str", tasks.send, "a")

    worker = buffered.process(work)
    refused("no reader", buffered.queue, pi.MAIN, [], int)
    refused("twice", buffered.queue, pi.MAIN, [worker, worker], int)
    refused("cannot also read", buffered.queue, worker, [worker], int)
    refused("must be a list", buffered.queue, pi.MAIN, worker, int)
    refused("no union", buffered.queue, pi.MAIN, [worker], int | str)
    for capacity in (0, -1, 2.0, "3"):
        refused("capacity is a whole number", buffered.queue, pi.MAIN, [worker], int, capacity)
    tasks = buffered.queue(pi.MAIN, [worker], int, name="tasks")
    refused("cannot be in a selector", buffered.selector, [tasks])
    refused("running phase", tasks.send, 1)
    assert repr(tasks) == "<queue 'tasks' of int>"
    buffered.run(main)


def test_a_receive_that_a_signal_ends_loses_nothing(pilot):
    def ring(*_):
        raise InterruptedError

    def work(_):
        before = signal.signal(signal.SIGALRM, ring)
        with pytest.raises(InterruptedError):
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            tasks.receive()
        signal.signal(signal.SIGALRM, before)
        results.send(None)
        assert [tasks.receive(30), *tasks] == [1, 2]

    def main():
        results[0].receive()
        tasks.send(1)
        tasks.send(2)
        tasks.close()

    tasks, results = farm_out(pilot, work, readers=1)
    pilot.run(main)


def test_a_queue_and_an_overlapping_write_go_on_through_a_teams_call(pilot):
    big = np.arange(50_000.0)

    def work():
        assert (tasks.receive() == 2 * big).all()
        assert (team.allreduce(big) == 2 * big).all()
        assert (out.read("%^lf") == -big).all()

    def main():
        with out.writing("%^lf", -big):
            tasks.send(2 * big)
            assert (team.allreduce(big) == 2 * big).all()

    worker = pilot.process(work)
    out, tasks = pilot.channel(pi.MAIN, worker), pilot.queue(pi.MAIN, [worker], np.ndarray)
    team = pilot.team([pi.MAIN, worker])
    pilot.run(main)


def test_discarded_items_go_to_nobody_and_fail_nothing(pilot):
    def work():
        everyone.barrier()
        assert tasks.receive() == 0
        everyone.barrier()
        everyone.barrier()
        assert tasks.receive() == 10

    def main():
        for number in range(10):
            tasks.send(number)
        everyone.barrier()
        everyone.barrier()
        assert (tasks.discard(), tasks.discard()) == (9, 0)
        tasks.send(10)
        tasks.send(11)
        everyone.barrier()

    worker = pilot.process(work)
    tasks, everyone = pilot.queue(pi.MAIN, [worker], int), pilot.team([pi.MAIN, worker])
    pilot.run(main)
