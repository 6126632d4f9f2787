import sys

from progress_files import compute_until, mark, stays_unseen

import pypilot as pi

pilot = pi.configure()


def write():
    mark("began")
    channel.write("%^b", bytes(int(sys.argv[1])))
    mark("wrote")


channel = pilot.channel(pilot.process(write), pi.MAIN)
with pilot.start():
    compute_until("began")
    while not channel.has_data():
        pass
    stays_unseen("wrote")
    print(len(channel.read("%^b")))
    compute_until("wrote")
