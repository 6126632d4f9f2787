"""Counts the primes below 200,000. MAIN hands the next range to whichever worker is free."""

import math

import pypilot as pi

STEP = 10_000


def count_primes(start: int) -> int:
    numbers = range(max(start, 2), start + STEP)
    return sum(all(n % d for d in range(2, math.isqrt(n) + 1)) for n in numbers)


def work(index: int) -> None:
    for start in tasks[index].messages("%d"):
        pilot.log(f"counting from {start}")
        results[index].write("%d", count_primes(start))
    results[index].close()


def hand_out(index: int) -> None:
    if starts:
        tasks[index].write("%d", starts.pop())
    else:
        tasks[index].close()


pilot = pi.configure()
workers = [pilot.process(work, i, name=f"worker {i}") for i in range(pilot.size - 1)]
tasks = [pilot.channel(pi.MAIN, worker) for worker in workers]
results = pilot.selector([pilot.channel(worker, pi.MAIN) for worker in workers], name="results")
starts = list(range(0, 200_000, STEP))

with pilot.start():
    for index in range(len(workers)):
        hand_out(index)
    total = 0
    while True:
        try:
            index = results.select()
        except pi.ChannelClosed:
            break
        total += results[index].read("%d")
        hand_out(index)
    # With no workers, every range is still here.
    total += sum(map(count_primes, starts))
    print(f"{total} primes")
