import signal
import sys

import pypilot as pi


def under_alarms(call):
    armed = False

    def ring(*_):
        nonlocal armed
        if armed:
            armed = False
            raise TimeoutError

    signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002)
    for _ in range(20_000):
        try:
            armed = sys.argv[1] == ("reader" if pilot.is_main else "writer")
            call()
            armed = False
        except TimeoutError:
            pass
    signal.setitimer(signal.ITIMER_REAL, 0)


def write():
    channel.write("%d", 1)
    under_alarms(lambda: channel.write("%d", 1))
    for _ in range(20_000):
        channel.write("%d", 1)
    channel.close()


pilot = pi.configure()
channel = pilot.channel(pilot.process(write), pi.MAIN)
with pilot.start():
    channel.read("%d")
    under_alarms(lambda: channel.read("%d"))
    list(channel.messages("%d"))
