from progress_files import compute_until, mark

import pypilot as pi

pilot = pi.configure()


def write():
    compute_until("closed")
    rows.write("%d", 1)
    done.write("%d", 1)


worker = pilot.process(write)
rows, done = pilot.gatherer([worker], pi.MAIN), pilot.channel(worker, pi.MAIN)
with pilot.start():
    rows.close()
    mark("closed")
    done.read("%d")
    try:
        rows.gather("%d")
    except pi.ChannelClosed:
        print("closed")
