import numpy as np

import pypilot as pi


def work():
    for n in (2, 2, 600, 600):
        down.read(f"%{n}lf")
        down.read("%*d", n)


pilot = pi.configure()
worker = pilot.process(work, name="W")
down, up = pilot.channel(pi.MAIN, worker, "down"), pilot.channel(worker, pi.MAIN, "up")
with pilot.start():
    for n in (2, 2, 600, 600):
        down.write(f"%{n}lf", np.ones(n))
        down.write("%*d", n, np.arange(n, dtype="i4"))
