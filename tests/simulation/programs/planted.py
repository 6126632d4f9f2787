"""Programs whose bug shows only in some orders: `planted.py NAME`. Each works in the plain one."""

import sys
import time

import pypilot as pi

BUGS = {}


def bug(size, status):
    return lambda function: BUGS.setdefault(function.__name__, (function, size, status))[0]


class Star:
    """MAIN, and workers that each have a channel from it and one to it."""

    def __init__(self, work):
        self.pilot = pilot = pi.configure()
        self.workers = [pilot.process(work, index) for index in range(pilot.size - 1)]
        self.out = [pilot.channel(pi.MAIN, worker) for worker in self.workers]
        self.back = [pilot.channel(worker, pi.MAIN) for worker in self.workers]
        self.ready = pilot.selector(self.back)

    def next(self, fmt):
        return self.ready[self.ready.select()].read(fmt)


@bug(3, 1)
def select_assumes_who_is_first():
    star = Star(lambda index: star.back[index].write("%d", index))
    with star.pilot.start():
        assert [star.next("%d"), star.next("%d")] == [0, 1]


@bug(3, 32)
def format_depends_on_who_is_first():
    star = Star(lambda index: star.back[index].write(["%d", "%lf"][index], 1))
    with star.pilot.start():
        star.next("%d")
        star.next("%lf")


@bug(4, 1)
def sum_in_order_of_arrival():
    star = Star(lambda index: star.back[index].write("%lf", [1e16, -1e16, 1.0][index]))
    with star.pilot.start():
        assert star.next("%lf") + star.next("%lf") + star.next("%lf") == 1


@bug(6, 24)
def deadlock_on_one_order_in_twenty():
    star = Star(lambda index: star.back[index].write("%d", index))
    with star.pilot.start():
        order = [star.next("%d") for _ in range(5)]
        if order[:2] == [3, 1]:
            star.back[0].read("%d")


@bug(2, 1)
def poll_before_the_write():
    star = Star(lambda index: star.back[index].write("%d", 1))
    with star.pilot.start():
        assert star.back[0].has_data()
        star.back[0].read("%d")


@bug(3, 1)
def drains_only_what_is_there():
    star = Star(lambda index: [star.back[index].write("%d", n) for n in range(3)])
    with star.pilot.start():
        count = len([star.next("%d")])
        while (index := star.ready.try_select()) is not None:
            count += len([star.back[index].read("%d")])
        assert count == 6


@bug(2, 1)
def timeout_wins_the_race():
    star = Star(lambda index: star.back[index].write("%d", 1))
    with star.pilot.start():
        star.back[0].read("%d", timeout=0.5)


@bug(2, 1)
def late_answer_is_taken_for_the_next():
    def square(index):
        for number in star.out[index].messages("%d"):
            star.back[index].write("%d", number * number)

    star = Star(square)
    with star.pilot.start():
        for number in (2, 3, 4):
            star.out[0].write("%d", number)
            try:
                assert star.back[0].read("%d", timeout=0.2) == number * number
            except TimeoutError:
                continue
        star.out[0].close()


@bug(3, 1)
def sleep_stands_in_for_an_order():
    def work(index):
        time.sleep(0.02 * index)
        star.back[index].write("%d", index)

    star = Star(work)
    with star.pilot.start():
        assert [star.next("%d"), star.next("%d")] == [0, 1]


@bug(3, 1)
def relayed_message_overtakes_the_direct_one():
    def work(index):
        if index:
            star.back[1].write("%s", relay.read("%s"))
        else:
            star.back[0].write("%s", "data")
            relay.write("%s", "done")

    star = Star(work)
    relay = star.pilot.channel(*star.workers)
    with star.pilot.start():
        assert [star.next("%s"), star.next("%s")] == ["data", "done"]


@bug(2, 24)
def stop_is_seen_before_the_task():
    def work(index):
        star.out[0].read("%d")
        if not stop.has_data():
            star.back[0].write("%d", 1)
        stop.read("%d")

    def main():
        star.out[0].write("%d", 1)
        for _ in range(3):
            star.back[0].has_data()
        stop.write("%d", 0)
        star.back[0].read("%d")

    star = Star(work)
    stop = star.pilot.channel(pi.MAIN, star.workers[0])
    star.pilot.run(main)


@bug(3, 1)
def every_reader_of_a_queue_is_thought_to_get_an_item():
    star = Star(lambda index: star.back[index].write("%d", max(items)))
    items = star.pilot.queue(pi.MAIN, star.workers, carries=int)
    with star.pilot.start():
        for number in range(4):
            items.send(number)
        items.close()
        assert max(channel.read("%d") for channel in star.back) == 3


@bug(3, 32)
def poll_decides_a_teams_call():
    def work(index):
        if index == 0:
            star.back[0].write("%d", 1)
        team.barrier()

    star = Star(work)
    team = star.pilot.team([pi.MAIN, *star.workers])
    with star.pilot.start():
        team.barrier() if star.back[0].has_data() else team.allreduce(0)
        star.back[0].read("%d")


if __name__ == "__main__":
    BUGS[sys.argv[1]][0]()
