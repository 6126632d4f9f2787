"""Tests as a user would write them. The first three are meant to fail."""

import ctypes

import pypilot as pi
from pypilot import testing


def check_answer(channel):
    print("the worker's own line")
    answer = channel[0].read("%d")
    assert answer == 42


def program(work, number):
    pilot = pi.configure()
    channel = []
    channel.append(pilot.channel(pi.MAIN, pilot.process(work, channel, name="checker")))
    return pilot.run(lambda: number and channel[0].write("%d", number))


def test_assertion():
    testing.run(program, check_answer, 41, size=2)


def test_deadlock():
    testing.run(program, check_answer, None, size=2)


def test_crash():
    testing.run(program, lambda _: ctypes.string_at(0), None, size=2)


def test_the_next_one_runs(capsys):
    testing.run(program, check_answer, 42, size=2)
    assert capsys.readouterr().out == "the worker's own line\n"
