"""MAIN forgets to send. The argument is the number of seconds after which the job says so."""

import contextlib
import sys
import time

import pypilot as pi
from pypilot._runtime import stall_watch

stall_watch.STALL_SECONDS = float(sys.argv[1])


def spin():
    while not stop.has_data():
        pass


def retry():
    while True:
        with contextlib.suppress(TimeoutError):
            relay.receive(timeout=0.05)


def sleep():
    while news.try_select() is None:
        time.sleep(0.02)


pilot = pi.configure()
first, second, third = [pilot.process(f, name=f.__name__) for f in (spin, retry, sleep)]
stop = pilot.channel(pi.MAIN, first, "stop", carries=int)
relay = pilot.channel(first, second, "relay", carries=int)
news = pilot.selector([pilot.channel(second, third)], "news")
with pilot.start():
    pass
