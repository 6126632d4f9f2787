import os
import threading
import time

import pypilot as pi


def work():

    while not down.has_data():
        time.sleep(0.01)
    open("announced", "w").close()
    while not os.path.exists("refused"):
        time.sleep(0.01)
    down.read("%s")


pilot = pi.configure()
worker = pilot.process(work, name="W")
down, up = pilot.channel(pi.MAIN, worker, "down"), pilot.channel(worker, pi.MAIN, "up")
with pilot.start():

    def intrude():
        while not os.path.exists("announced"):
            time.sleep(0.01)
        try:
            down.write("%d", 1.5)
        except pi.PilotError:
            open("refused", "w").close()

    threading.Thread(target=intrude).start()
    down.write("%s", "x" * 9000)
