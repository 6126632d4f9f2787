import time

import numpy as np

import pypilot as pi


def work(index):
    jobs.read("%d %lf")
    shares.read("%^lf")
    names.write("%s", f"worker {index}")
    total.write("%+/d", index + 1)
    if index:
        time.sleep(0.5)
    for step in range(2):
        replies[index].write("%^lf", np.arange(3.0 + 1000 * index) + step)
    replies[index].close()


pilot = pi.configure()
workers = [pilot.process(work, i, name=name) for i, name in enumerate(["quick", "slow"])]
jobs = pilot.broadcaster(pi.MAIN, workers, name="jobs")
shares = pilot.scatterer(pi.MAIN, workers, name="shares")
names = pilot.gatherer(workers, pi.MAIN, name="names")
total = pilot.reducer(workers, pi.MAIN, name="total")
replies = [pilot.channel(w, pi.MAIN, name=f"from {w.name}") for w in workers]
ready = pilot.selector(replies, name="ready")
with pilot.start():
    pilot.log("off\twe go")
    jobs.broadcast("%d %lf", 7, 0.25)
    shares.scatter("%^lf", [np.zeros(2), np.ones(5)])
    names.gather("%s")
    total.reduce("%+/d", own=10)
    try:
        while True:
            replies[ready.select()].read("%^lf")
    except pi.ChannelClosed:
        pass
