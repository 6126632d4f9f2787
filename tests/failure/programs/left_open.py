import sys

import pypilot as pi

pilot = pi.configure()
kept = open(f"kept {pilot.is_main}", "w")  # noqa: SIM115


def write():
    kept.write("text")
    total.reduce("%mop/d", first, own=1) if pilot.is_main else total.write("%mop/d", first, 2)


def first(left, right):
    return left


total = pilot.reducer([pilot.process(write) for _ in range(pilot.size - 1)], pi.MAIN)
if sys.argv[1] == "run":
    pilot.run(write)
else:
    with pilot.start():
        write()
