"""MAIN adds up a number from each worker, in the order in which they come."""

import pypilot as pi


def work(index):
    channels[index].write("%d", index + 1)


pilot = pi.configure()
workers = [pilot.process(work, index) for index in range(pilot.size - 1)]
channels = [pilot.channel(worker, pi.MAIN) for worker in workers]
ready = pilot.selector(channels)
with pilot.start():
    print(sum(ready[ready.select()].read("%d") for _ in workers))
