"""Tests that end their job, for a pytest that captures output."""

import pypilot as pi


def broken():
    print("the worker's last line")
    raise ValueError("raised in the worker")


def test_exception():
    pilot = pi.configure([])
    channel = pilot.channel(pilot.process(broken), pi.MAIN)
    pilot.run(channel.read, "%d")


def test_deadlock():
    pilot = pi.configure([])
    worker = pilot.process(lambda: out.read("%d"))
    out, back = pilot.channel(pi.MAIN, worker), pilot.channel(worker, pi.MAIN)
    pilot.run(back.read, "%d")


def test_assertion():
    def check():
        assert abs(-1) == 2

    pi.configure([]).run(check)


def test_crash(capsys):
    import ctypes

    pilot = pi.configure([])
    channel = pilot.channel(pilot.process(ctypes.string_at, 0, name="crasher"), pi.MAIN)
    pilot.run(channel.read, "%d")
