"""Seeded formats and values, fit and unfit, on which the two codecs must agree.

Run as a program, it fuzzes the compiled codec at a path: `codec_cases.py PATH ROUNDS`.
"""

import contextlib
import importlib.util
import io
import pickle
import random
import struct
import sys
from decimal import Decimal
from pathlib import Path
from unittest.mock import patch

import numpy as np

from pypilot import FormatError
from pypilot._format import layout, padding
from pypilot._format.lookup import codec_to_read

DTYPES = {
    "b": "u1", "hhu": "u1", "hd": "i2", "hu": "u2", "d": "i4", "u": "u4", "ld": "i8", "lu": "u8",
    "f": "f4", "lf": "f8",
}  # fmt: skip
EDGES = [sign * 2**bits + by for bits in (0, 7, 8, 15, 16, 31, 32, 53, 63, 64) for sign in (1, -1)
         for by in (-1, 0, 1)]  # fmt: skip
REALS = [0.0, -0.0, 0.1, 1e300, 3.5e38, 5e-324, float("inf"), float("nan")]
LENGTHS = [0, 1, 2, 3, 64, 65, 511, 512, 513, 1024, 4096, 4097, 20_000]
SHAPED = np.ones((1, 1, 2), "i4")


class Whole(int):
    pass


class Text(str):
    pass


class Row(np.ndarray):
    pass


ODD = [
    *EDGES, *REALS, True, None, "", "\udc80\0é", Text("x"), Whole(3), b"ab", 1j, Decimal("0.5"),
    np.int32(5), np.int64(2**40), np.float32(0.1), np.float64(2), np.array(7), np.array([1, 2]),
    np.ma.masked, np.ma.masked_equal([1, 2], 2), np.ones(2).view(Row), [1, 2.5], (), sys.stdin,
    np.timedelta64(1, "s"), np.longdouble("1e4000"),
]  # fmt: skip


def module_in(path, name):
    spec = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def codec_class_in(path):
    return module_in(path, "pypilot._format.codec").Codec


def plain_codec_class():
    return codec_class_in(Path(layout.__file__).with_name("codec.py"))


def some_array(chance, dtype, length):
    array = np.frombuffer(chance.randbytes(length * np.dtype(dtype).itemsize), dtype)
    return chance.choice([
        array, array.copy(), array[::-1], array.repeat(2)[::2], array.reshape(1, length, 1),
        array.reshape(2, -1).T if length and length % 2 == 0 else array,
        array.astype(array.dtype.newbyteorder()),
        np.frombuffer(b"\0" + array.tobytes(), dtype, offset=1),
    ])  # fmt: skip


def some_term(chance):
    """Return a term, and a value that most often fits it."""
    letters, length = chance.choice(list(DTYPES)), chance.choice(LENGTHS)
    dtype = np.dtype(DTYPES[letters])
    match chance.randrange(8):
        case 0:
            return "%s", chance.choice(["x", "é", "🙂", "\udc80"]) * length
        case 1:
            return "%o", chance.choice([None, {"a": [length]}, np.ones(length), bytes(length)])
        case 2:
            return f"%^{letters}", some_array(chance, dtype, length)
        case 3:
            return f"%{length + 2}{letters}", some_array(chance, dtype, length + 2)
        case 4:
            return chance.choice([("%c", "x"), ("%Lf", 0.5), ("%^c", "y" * length)])
    return f"%{letters}", some_array(chance, dtype, 1).item()


def some_case(chance):
    if chance.random() < 0.02:
        # So many that their table and data come near the end of the compiled codec's draft.
        fmt, value = chance.choice([("%d", 7), ("%s", "abc"), ("%o", None), ("%^d", SHAPED)])
        count = chance.randrange(100, 900)
        return fmt * count, (value,) * count
    terms = [some_term(chance) for _ in range(chance.choice([1, 1, 2, 3, 9]))]
    values = [chance.choice(ODD) if chance.random() < 0.15 else value for _, value in terms]
    return "".join(term for term, _ in terms), tuple(values)


def outcome(codec, values):
    """Return all that a program could see of a message: its bytes and values, or its error."""
    try:
        # The padding of a long double would differ by chance.
        with contextlib.redirect_stderr(io.StringIO()), patch.object(padding, "_is_cleared", True):
            content, separate, size = codec.encode(values)
    except FormatError as error:
        return str(error)
    buffers = [np.frombuffer(part, "u1").copy() for part in separate]
    decoded = codec.decode(content, buffers)
    each = decoded if codec.count > 1 else [decoded]
    # As an object, NumPy's one masked constant arrives as itself.
    arrays = [
        value for value in each if isinstance(value, np.ndarray) and value is not np.ma.masked
    ]
    writable = [array.flags.writeable for array in arrays]
    assert codec.accepts(content) and codec.size_of(content) == size and all(writable)
    return content, [bytes(part) for part in separate], size, [pickle.dumps(v) for v in each]


def compare(compiled_class, seeds):
    """Hold a codec to the plain one. Yield it, with each message that fits and its parts."""
    plain_class = plain_codec_class()
    for seed in seeds:
        fmt, values = some_case(random.Random(seed))
        model = codec_to_read(fmt, (), False, False)
        plain, compiled = (kind(model.fields, model.note) for kind in (plain_class, compiled_class))
        expected = outcome(plain, values)
        assert outcome(compiled, values) == expected, f"seed {seed}, {fmt}"
        if not isinstance(expected, str):
            yield compiled, *expected[:2]


def damaged(chance, content):
    changed = bytearray(content[: chance.choice([len(content), chance.randrange(len(content))])])
    for _ in range(chance.randrange(4) if changed else 0):
        # The counts and lengths lie near the start.
        changed[chance.randrange(min(len(changed), 80))] = chance.choice([0, 1, 8, 127, 255])
    return bytes(changed)


def is_lone_array(codec):
    return [field.form for field in codec.fields] in (["flat"], ["shaped"])


def fuzz(path, rounds):
    chance, refused = random.Random(0), 0
    for codec, content, separate in compare(codec_class_in(path), range(rounds)):
        # Only a lone array's separate part is read by compiled code.
        buffers = [np.frombuffer(part, "u1") for part in separate if is_lone_array(codec)]
        # A damaged pickle may do anything, and is no concern of the codec's.
        for _ in range(0 if "%o" in codec.note.text else 20):
            try:
                codec.accepts(harmed := damaged(chance, content))
                codec.decode(harmed, chance.choice([(), buffers]))
            except (ValueError, MemoryError, OverflowError, IndexError, struct.error):
                refused += 1
    print(f"refused {refused}")


if __name__ == "__main__":
    fuzz(sys.argv[1], int(sys.argv[2]))
