"""Asks for a dump while a frame points at memory that is gone, as one can in a running thread."""

import ctypes
import signal

from pypilot._runtime.safe_dumps import dump_on_signal


def dump_with_a_bad_name():
    code = dump_with_a_bad_name.__code__
    words = (ctypes.c_size_t * (code.__sizeof__() // 8)).from_address(id(code))
    index, name = list(words).index(id(code.co_filename)), id(code.co_filename)
    words[index] = 4096
    signal.raise_signal(signal.SIGURG)
    words[index] = name


signal.signal(signal.SIGCHLD, lambda *_: print("a child has ended"))
dump_on_signal(signal.SIGURG, 2)
signal.raise_signal(signal.SIGURG)
dump_with_a_bad_name()
print("unharmed")
