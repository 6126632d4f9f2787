"""A module of the user's, with a global of its own."""

STATE = None


def start():
    global STATE
    STATE = "started"


def reader():
    return lambda: STATE
