"""A notebook's cell whose worker needs the notebook's `divisor`. Only MAIN has a `share`."""

import pypilot as pi


def work():
    up.write("%d", 42 // globals()["divisor"])


pilot = pi.configure()
up = pilot.channel(pilot.process(work), pi.MAIN)
share = pilot.run(lambda: up.read("%d"))
