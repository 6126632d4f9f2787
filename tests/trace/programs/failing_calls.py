import os

import pypilot as pi


def work():

    class Bad:
        def __reduce__(self):
            return int, ("x",)

        def __repr__(self):
            os._exit(9)

    up.write("%d", down.read("%d") + 1)
    up.write("%o", Bad())
    up.write("%o", {"k": [None]})
    up.close()


pilot = pi.configure()
worker = pilot.process(work, name="W")
down, up = pilot.channel(pi.MAIN, worker, "down"), pilot.channel(worker, pi.MAIN, "up")
with pilot.start():
    for _ in range(500):
        up.has_data()

    def attempt(call, *args, **keywords):
        try:
            call(*args, **keywords)
        except Exception as error:
            print(type(error).__name__)

    attempt(up.read, "%d", timeout=0.01)
    attempt(down.write, "%d", 1.5)
    attempt(down.write, ["%d"], 1)
    down.write("%d", 1)
    attempt(up.read, "%lf")
    up.read("%d")
    attempt(up.read, "%o")
    list(up.messages("%o"))
