"""An exception comes at each point of a waiting read in turn, as if from a signal's handler."""

import itertools
import sys

import pypilot as pi


def raising_at(point):
    points = itertools.count()

    def watch(frame, event, _):
        # Python runs a handler as a function begins, and after a call of C code.
        may_ring = event in ("call", "c_return") and frame.f_globals is not globals()
        if may_ring and next(points) == point:
            raise TimeoutError

    return watch


def echo():
    for number in forth.messages("%d"):
        back.write("%d", number)


pilot = pi.configure()
worker = pilot.process(echo)
forth, back = pilot.channel(pi.MAIN, worker), pilot.channel(worker, pi.MAIN)
caught = 0
with pilot.start():
    for point in range(1, 300):
        forth.write("%d", -point)
        try:
            sys.setprofile(raising_at(point))
            back.read("%d")
        except TimeoutError:
            caught += 1
        sys.setprofile(None)
        forth.write("%d", point)
        assert back.read("%d") == point or back.read("%d") == point
    forth.close()
print(caught)
