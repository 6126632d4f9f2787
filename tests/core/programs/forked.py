import os
import sys
import warnings

import pypilot as pi

pilot = pi.configure()


def work():
    if os.fork() == 0:
        sys.exit(5)
    channel.write("%d", os.waitstatus_to_exitcode(os.wait()[1]))


warnings.simplefilter("ignore", DeprecationWarning)
channel = pilot.channel(pilot.process(work), pi.MAIN)
with pilot.start():
    print(channel.read("%d"))
