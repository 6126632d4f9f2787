import time

import pypilot as pi

pilot = pi.configure()
channel = pilot.channel(pi.MAIN, pilot.process(int), name="forgotten")
with pilot.start():
    time.sleep(0.1)
    for number in range(3):
        channel.write("%lf", number)
