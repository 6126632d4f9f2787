"""Each worker greets MAIN over a channel of its own."""

import socket

import pypilot as pi


def greet(index: int) -> None:
    greetings[index].write("%d %s", index + 1, socket.gethostname())


pilot = pi.configure()
workers = [pilot.process(greet, index) for index in range(pilot.size - 1)]
greetings = [pilot.channel(worker, pi.MAIN) for worker in workers]

with pilot.start():
    print(f"Hello from MAIN, one of {pilot.size}")
    for channel in greetings:
        number, host = channel.read("%d %s")
        print(f"Hello from worker {number} on {host}")
