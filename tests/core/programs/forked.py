import os
import sys
import warnings

import pypilot as pi

pilot = pi.configure()


def work():
    if os.fork() == 0:
        refused = 0
        for call in (lambda: channel.write("%d", 0), channel.close, news.has_data, team.barrier):
            try:
                call()
            except pi.PilotError as error:
                refused += "forked child of process 'P1'" in str(error)
        sys.exit(1 + refused)
    channel.write("%d", os.waitstatus_to_exitcode(os.wait()[1]))


warnings.simplefilter("ignore", DeprecationWarning)
worker = pilot.process(work)
channel, news = pilot.channel(worker, pi.MAIN), pilot.channel(pi.MAIN, worker)
team = pilot.team([worker])
with pilot.start():
    print(channel.read("%d"))
