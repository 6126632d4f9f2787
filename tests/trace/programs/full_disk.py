import resource

import pypilot as pi


def work():

    for number in range(12000):
        up.write("%d", number)
    up.close()


pilot = pi.configure()
worker = pilot.process(work, name="W")
down, up = pilot.channel(pi.MAIN, worker, "down"), pilot.channel(worker, pi.MAIN, "up")
with pilot.start():
    resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))
    print(sum(up.messages("%d")))
