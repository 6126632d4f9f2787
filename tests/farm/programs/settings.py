"""A user's own module, whose function reads a setting."""

GAIN = 1


def amplify(value):
    return GAIN * value
