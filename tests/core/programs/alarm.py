"""Two processes wait for each other, and MAIN has an alarm of the kind that is named."""

import signal
import sys

import pypilot as pi


def give_up(*_):
    raise TimeoutError


def set_again(*_):
    signal.setitimer(signal.ITIMER_REAL, 0.5)


pilot = pi.configure()
worker = pilot.process(lambda: out.read("%d"))
out, back = pilot.channel(pi.MAIN, worker), pilot.channel(worker, pi.MAIN)
handler, *times = {
    "soon": (give_up, 1.5),
    "distant": (give_up, 60),
    "repeating": (lambda *_: None, 0.5, 0.5),
    "set again": (set_again, 0.5),
}[sys.argv[1]]
with pilot.start():
    signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, *times)
    try:
        back.read("%d")
    except TimeoutError:
        out.write("%d", 0)
    print("finished")
