"""Tasks go down in the middle of a child's batch. Each task runs once, and only they fail."""

import os
import time

import pypilot as pi


def note(number):
    with open("log", "a") as log:
        print(number, file=log)
    if number == 900:
        os._exit(3)
    if number in (1500, 2100):
        time.sleep(60 if number == 1500 else 0.2)
    return str(number) * (300_000 if number % 1000 == 500 else 1)


with pi.Farm(timeout=1, workers=2) as farm:
    results, failures = farm.map(note, range(3000)), {}
    for number in range(3000):
        try:
            assert next(results).startswith(str(number))
        except pi.TaskError as error:
            failures[number] = error.outcome
assert failures == {900: "crash", 1500: "timeout"}, failures
with open("log") as log:
    assert sorted(map(int, log)) == list(range(3000))
print("the end")
