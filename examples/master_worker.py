"""Counts the primes below 200,000. A queue hands the next range to whichever worker is free."""

import math

import pypilot as pi

STEP = 10_000


def work() -> None:
    for numbers in tasks:
        pilot.log(f"counting from {numbers.start}")
        results.send(sum(all(n % d for d in range(2, math.isqrt(n) + 1)) for n in numbers))
    results.close()


pilot = pi.configure()
workers = [pilot.process(work, name=f"worker {i}") for i in range(max(pilot.size - 1, 1))]
tasks = pilot.queue(pi.MAIN, workers, carries=range, name="tasks")
results = pilot.selector([pilot.channel(w, pi.MAIN, carries=int) for w in workers], name="results")

with pilot.start():
    for start in range(0, 200_000, STEP):
        tasks.send(range(max(start, 2), start + STEP))
    tasks.close()
    print(f"{sum(count for _, count in results.messages())} primes")
