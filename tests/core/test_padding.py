import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pypilot._format import padding

SCALARS = st.sampled_from(["u1", ">i2", "f4", "f8", "c16", "S3", "g", ">g", "G", ">G"]).map(
    np.dtype
)


def test_a_number_with_named_parts_has_no_padding(monkeypatch):
    monkeypatch.setattr(padding, "_is_cleared", True)
    number = np.dtype((np.uint32, {"names": ["low"], "formats": ["u2"], "itemsize": 4}))
    array = np.frombuffer(bytes(range(1, 9)), [("x", number)])
    assert padding.as_sent(array).tobytes() == bytes(range(1, 9))


def records(kinds):
    fields = st.lists(st.tuples(kinds, st.sampled_from([(), (2,), (2, 3)])), min_size=1, max_size=3)
    named = fields.map(lambda found: [(f"f{n}", *field) for n, field in enumerate(found)])
    return st.builds(np.dtype, named, st.booleans())


def with_noise_in_padding(dtype, shape, noise):
    """Return the same values each time, written over random bytes."""
    size = int(np.prod(shape)) * dtype.itemsize
    array = np.frombuffer(bytearray(noise.bytes(size)), dtype).reshape(shape)
    for leaf in leaves(array):
        if leaf.dtype.char in "gG":
            native = leaf.view(leaf.dtype.newbyteorder("="))
            scratch = np.frombuffer(bytearray(noise.bytes(native.nbytes)), native.dtype)
            np.divide(np.full(scratch.shape, -1, scratch.dtype), 3, out=scratch)
            native[...] = (scratch if leaf.dtype.isnative else scratch.byteswap()).reshape(
                leaf.shape
            )
        else:
            leaf[...] = 101
    return array


def leaves(array):
    if not array.dtype.names:
        return [array]
    return [leaf for name in array.dtype.names for leaf in leaves(array[name])]


@given(st.recursive(SCALARS, records, max_leaves=6), st.sampled_from([(), (0,), (3,), (2, 2)]))
def test_equal_values_are_sent_as_equal_bytes_and_keep_their_values(dtype, shape):
    noise = np.random.default_rng(1)
    one, other = (with_noise_in_padding(dtype, shape, noise) for _ in range(2))
    before = one.tobytes()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(padding, "_is_cleared", True)
        sent = padding.as_sent(one)
        assert sent.tobytes() == padding.as_sent(other).tobytes()
    assert (sent.dtype, sent.shape) == (dtype, shape) and one.tobytes() == before
    assert all(map(np.array_equal, leaves(sent), leaves(one)))
