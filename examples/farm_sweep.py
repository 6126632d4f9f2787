"""Finds where the logistic map turns chaotic, with a sweep that can be stopped and resumed.

    python examples/farm_sweep.py
    mpiexec -n 4 python examples/farm_sweep.py

Results are kept in sweep.db, so a second run computes nothing.
"""

import math

import pypilot as pi

STEPS = 20_000


def lyapunov(growth: float) -> float:
    """Return the rate at which nearby orbits part. It is positive for chaos."""
    x, total = 0.4, 0.0
    for _ in range(STEPS):
        x = growth * x * (1 - x)
        total += math.log(abs(growth * (1 - 2 * x)))
    return total / STEPS


# At 2 the orbit lands on the top of the parabola, and the logarithm fails.
growths = [2.0] + [3.5 + step / 500 for step in range(50)]

with pi.Farm(retries=1, timeout=60, journal="sweep.db", progress=True) as farm:
    futures = {growth: farm.submit(lyapunov, growth) for growth in growths}
    chaotic = []
    for growth, future in futures.items():
        try:
            if future.result() > 0:
                chaotic.append(growth)
        except pi.TaskError as error:
            print(f"no answer for {error.input[0]}: {error.__cause__!r}")

print(f"chaos begins at {min(chaotic):.3f}")
