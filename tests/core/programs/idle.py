import time

import numpy  # noqa: F401  (Otherwise its loading would count as part of the first wait.)

import pypilot as pi

pilot = pi.configure()


def share_of_a_core(call):
    cpu, wall = time.process_time(), time.monotonic()
    call()
    print((time.process_time() - cpu) / (time.monotonic() - wall))


reader = pilot.process(share_of_a_core, lambda: out.read("%d"))
writer = pilot.process(share_of_a_core, lambda: back.write("%^b", bytes(10**5)))
out, back = pilot.channel(pi.MAIN, reader), pilot.channel(writer, pi.MAIN)


def main():
    time.sleep(3)
    out.write("%d", 0)
    back.read("%^b")


if pilot.is_main:
    pilot.run(main)
else:
    share_of_a_core(lambda: pilot.run(main))
