"""Makes each kind of call on three ranks. With `deadlock`, it ends in one."""

import sys

import numpy as np

import pypilot as pi


def work(index):
    pilot.log(f"worker {index} begins")
    _, array = settings.read("%d %^lf")
    shares_back.write("%s", str(shares.read("%d")))
    total.write("%+/lf", array.sum())
    answers[index].write("%o", {"worker": index})
    if "deadlock" in sys.argv:
        settings.read("%d")
    answers[index].close()


pilot = pi.configure()
workers = [pilot.process(work, index, name=f"worker {index}") for index in range(2)]
settings = pilot.broadcaster(pi.MAIN, workers, name="settings")
shares = pilot.scatterer(pi.MAIN, workers, name="shares")
shares_back = pilot.gatherer(workers, pi.MAIN)
total = pilot.reducer(workers, pi.MAIN, name="total")
answers = pilot.selector([pilot.channel(worker, pi.MAIN) for worker in workers], name="answers")

with pilot.start():
    answers.try_select()
    settings.broadcast("%d %^lf", 7, np.arange(5.0))
    shares.scatter("%d", [1, 2])
    shares_back.gather("%s")
    total.reduce("%+/lf")
    for _ in workers:
        answers[answers.select()].read("%o")
    list(answers[0].messages("%o"))
