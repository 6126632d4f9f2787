"""A team's values come through their bytes unchanged, whatever has been packed before."""

import pickle
import random
from pathlib import Path

import numpy as np
import pytest

from pypilot._format import parcels, raw_bytes
from tests.core import codec_cases

DTYPES = ["f8", "i8", "i4", ">i8", "?", "M8[s]", "U2", "i2,f4", np.dtype("f8", metadata={"a": 1})]


def some_array(chance):
    length = chance.choice([0, 1, 6, 512, 514])
    return codec_cases.some_array(chance, chance.choice(DTYPES), length)


def flattened(parcel):
    return parcel[0], [bytes(part) for part in parcel[1]]


def traits(array):
    return pickle.dumps(array.dtype), array.shape, array.tobytes()


def test_what_is_remembered_of_earlier_arrays_changes_no_byte():
    chance = random.Random(0)
    # This copy of the module forgets all before each array.
    fresh = codec_cases.module_in(Path(parcels.__file__).with_name("parcels.py"), "fresh")
    for _ in range(2000):
        array = some_array(chance)
        fresh._openings.clear()
        parcel = parcels.pack(array)
        assert flattened(parcel) == flattened(fresh.pack(array))
        arrived = parcels.unpack(parcels.copied(parcel))
        assert traits(arrived) == traits(array) and arrived.flags.writeable
        assert not np.shares_memory(arrived, array)


def test_only_an_array_like_the_one_that_is_sent_is_filled():
    chance, filled = random.Random(1), 0
    for _ in range(2000):
        array = some_array(chance)
        out = np.zeros_like(chance.choice([array, some_array(chance)]), order=chance.choice("KC"))
        before, (head, parts) = out.tobytes(), parcels.pack(array)
        within = parcels.parts_within(out, head, bool(parts))
        if within is None:
            assert out.tobytes() == before
            continue
        for target, source in zip(within, parts, strict=True):
            raw_bytes.copy_bytes(target, source)
        assert (out.dtype, out.shape, out.tobytes()) == (array.dtype, array.shape, array.tobytes())
        filled += 1
    assert filled > 500


def test_both_forms_give_the_same_bytes():
    plain = codec_cases.module_in(Path(raw_bytes.__file__).with_name("raw_bytes.py"), "plain")
    for start in range(5):
        for stop in range(5):
            assert raw_bytes.cut(b"abc", start, stop) == plain.cut(b"abc", start, stop)
    for count in (0, 1, 255, 256, 0xFFFF, 2**63 + 5):
        assert raw_bytes.packed_count(count) == plain.packed_count(count)
        assert raw_bytes.count_in(plain.packed_count(count)) == count
    chance = random.Random(2)
    for _ in range(200):
        items = [some_item(chance) for _ in range(chance.randrange(4))]
        packed = raw_bytes.joined_items(b"l", items)
        assert packed == plain.joined_items(b"l", items)
        assert raw_bytes.items_in(packed, 1) == plain.items_in(packed, 1) == items
        assert parcels.unpack(parcels.copied(parcels.pack_list(items))) == items


def some_item(chance):
    head = chance.randbytes(chance.choice([0, 1, 9, 4500]))
    lengths = [chance.getrandbits(40) for _ in range(chance.randrange(3))]
    return chance.randrange(2**20), chance.randrange(-1, 3), head, lengths


@pytest.mark.parametrize("letter", ["x", "é", "🙂", "\udc80", "\0"], ids=ascii)
def test_text_of_any_length(letter):
    for length in (0, 1, 1024, 4096, 4097, 20_000):
        parcel = parcels.pack(letter * length)
        assert parcels.unpack(parcel) == parcels.unpack(flattened(parcel)) == letter * length
        assert bool(parcel[1]) == (parcels.size_of(parcel) > 4096)


def test_integers_of_any_size():
    for number in [*codec_cases.EDGES, 0xFFFF, 10**40, True]:
        assert repr(parcels.unpack(parcels.pack(number))) == repr(number)
