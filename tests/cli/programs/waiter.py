import time

import pypilot as pi


def work():
    news.read("%d")
    print("ready", flush=True)
    news.read("%d")


pilot = pi.configure()
news = pilot.channel(pi.MAIN, pilot.process(work), name="news")
with pilot.start():
    news.write("%d", 1)
    time.sleep(300)
