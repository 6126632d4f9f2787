import signal
import time
from pathlib import Path

import pypilot as pi
from pypilot._trace.read.files import read_trace


def work():

    while not len(read_trace(Path("pilot.trace")).calls):
        time.sleep(0.01)
    signal.raise_signal(signal.SIGINT)


pilot = pi.configure()
worker = pilot.process(work, name="W")
down, up = pilot.channel(pi.MAIN, worker, "down"), pilot.channel(worker, pi.MAIN, "up")
with pilot.start():
    up.read("%d")
