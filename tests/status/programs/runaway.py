"""A farm with a task that fails, and one that runs until it is stopped."""

import pathlib

import pypilot as pi


def fit(sample):
    if sample == "bad":
        raise ValueError("singular")
    while sample == "endless":
        pathlib.Path("running").touch()
    return sample


with pi.Farm() as farm:
    done, bad = farm.submit(fit, "good"), farm.submit(fit, "bad")
    print(done.result(), bad.exception() is not None)
    endless = farm.submit(fit, "endless")
    print(endless.exception().outcome, farm.submit(fit, "next").result())
