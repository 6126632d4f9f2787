"""What a simulated rank and its scheduler say to each other.

A frame is a length and a pickle. A rank's frames are tuples that begin with a word:

    post     ranks, key, data     an envelope under its label, or bulk data under a stream's key
    join     key, size, value     a part in a meeting of all ranks
    pause    serial, reason, seconds, polls, has_alarm     gives up the turn

The scheduler has the rarer ones. The scheduler only ever answers a pause, with the turn:
the outcome, the seconds waited, and the mail that has been delivered, as pairs of key and data.
"""

import pickle
import struct
from typing import Any

# Why a rank pauses. All but the first three last for some seconds, or until there is mail.
(
    YIELD,
    INTERRUPTED,
    FETCH,  # It keeps the turn, and gets the next piece of the bulk data that it has named.
    WAIT,  # Its seconds, if any, only let the rank look for a deadlock.
    POLL,
    TIMEOUT,
    SHORT_TIMEOUT,
    SLEEP,
    SLEEP_BETWEEN_POLLS,
) = range(9)

# How a pause ends. A sleep that is HURRIED takes no real time.
WOKEN, EXPIRED, HURRIED, JOB_ENDED = range(4)

# The key under which a meeting's result is delivered.
MEETING_OVER = None
# Bulk data of more bytes stays with the scheduler, which delivers a ticket for it. The receiver
# fetches it in pieces of this size, under the key PIECE, and so needs no room but its own.
PIECE_BYTES = 256 * 1024
PIECE = "piece"

_LENGTH = struct.Struct("=Q")


def framed(message: tuple[Any, ...]) -> bytes:
    pickled = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return _LENGTH.pack(len(pickled)) + pickled


def first_frame(received: bytearray) -> tuple[tuple[Any, ...], int] | None:
    """Return the first message and the length of its frame, once all of it is there."""
    if len(received) < _LENGTH.size:
        return None
    end = _LENGTH.size + _LENGTH.unpack_from(received)[0]
    if len(received) < end:
        return None
    return pickle.loads(received[_LENGTH.size : end]), end
