"""Which version of the messages this process speaks.

A replay must send the bytes that were recorded, so one of an older recording speaks its version.
In version 1, one `%f` had 32 bits, arrays travelled in C order, a `mop` term did not name its
function, and a function's digest covered no globals, attributes or arrays.
"""

is_first = False


def speak(number: int) -> None:
    """Call it before any codec is made."""
    global is_first
    is_first = number == 1
