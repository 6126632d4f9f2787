import numpy as np

import pypilot as pi

pilot = pi.configure()
count = 2**28 + 1000


def check():
    for source in (channel, out):
        array = source.read("%^ld")
        print(array.size == count and (array[::4099] == np.arange(0, count, 4099)).all(), array[-1])
        del array


worker = pilot.process(check)
channel, out = pilot.channel(pi.MAIN, worker), pilot.broadcaster(pi.MAIN, [worker])
with pilot.start():
    array = np.arange(count)
    channel.write("%^ld", array)
    out.broadcast("%^ld", array)
