"""How a rank notes one message or collective: as two 64-bit numbers.

The first packs the call's site, its name, the type of its data, its operator and its root. The
second is the number of bytes on which all must agree, or -1.
"""

from typing import NamedTuple

ENTRY_BYTES = 16
SITE_SHIFT, CALL_SHIFT, TYPE_SHIFT, OPERATOR_SHIFT = 41, 34, 27, 23
# A stream is the messages of one tag to or from one peer. Its key packs those three.
TAG_SHIFT, PEER_SHIFT, INCOMING = 25, 1, 1
COLLECTIVES_KEY = -1
# Under this tag, which MPI cannot have, are the shares that two members trade in a `v` form.
SHARES_TAG = 1 << 31
ANY = -1

# What an operation does. A standard send may return before it is received, or may not.
NOTHING, SEND, SYNCHRONOUS_SEND, RECEIVE, PROBE, COLLECTIVE = range(6)
# How sure a rank is that it has seen all its traffic on a communicator. After a call has raised,
# that depends on whether the program goes on.
SURE, RAISED, UNSURE = range(3)

_BLOCKING = (
    *("Barrier", "Bcast", "Gather", "Gatherv", "Scatter", "Scatterv", "Allgather", "Allgatherv"),
    *("Alltoall", "Alltoallv", "Alltoallw", "Reduce", "Allreduce", "Reduce_scatter_block"),
    *("Reduce_scatter", "Scan", "Exscan", "Neighbor_allgather", "Neighbor_allgatherv"),
    *("Neighbor_alltoall", "Neighbor_alltoallv", "Neighbor_alltoallw"),
)
CREATORS = (
    *("Dup", "Dup_with_info", "Clone", "Idup", "Idup_with_info", "Create", "Split", "Split_type"),
    *("Create_cart", "Sub", "Create_graph", "Create_dist_graph", "Create_dist_graph_adjacent"),
)
CALLS = [
    *_BLOCKING,
    *(f"I{name.lower()}" for name in _BLOCKING),
    *("barrier", "bcast", "gather", "scatter", "allgather", "alltoall"),
    *("reduce", "allreduce", "scan", "exscan", "neighbor_allgather", "neighbor_alltoall"),
    *CREATORS,
    *("Send", "Ssend", "Bsend", "Rsend", "Isend", "Issend", "Ibsend", "Irsend", "Recv", "Irecv"),
    *("send", "ssend", "bsend", "isend", "issend", "ibsend", "recv", "irecv"),
    *("Sendrecv", "Sendrecv_replace", "sendrecv"),
    *("Probe", "Iprobe", "Mprobe", "Improbe", "probe", "iprobe", "mprobe", "improbe"),
]
# These make one and the same call of MPI.
SYNONYMS = {"barrier": "Barrier", "Clone": "Dup", "Dup_with_info": "Dup", "Idup_with_info": "Idup"}

# Bytes, derived types and all that cannot be told match any type.
ANY_TYPE, PICKLE = 0, 1
TYPES = [
    *("bytes", "a pickled object", "bool"),
    *(f"{kind}{bits}" for kind in ("int", "uint", "float") for bits in (16, 32, 64, 128)),
    *(f"complex{bits}" for bits in (32, 64, 128, 256)),
]
OPERATORS = [
    *("", "SUM", "PROD", "MAX", "MIN", "MAXLOC", "MINLOC"),
    *("LAND", "BAND", "LOR", "BOR", "LXOR", "BXOR"),
]


class Entry(NamedTuple):
    site: int
    call: str
    type: int
    operator: str
    root: int
    size: int


def unpacked(word: int, size: int) -> Entry:
    return Entry(
        word >> SITE_SHIFT,
        CALLS[word >> CALL_SHIFT & 127],
        word >> TYPE_SHIFT & 127,
        OPERATORS[word >> OPERATOR_SHIFT & 15],
        word & (1 << OPERATOR_SHIFT) - 1,
        size,
    )


def family(call: str) -> str:
    """Return a collective's name without its case, and without the I of a non-blocking one."""
    return SYNONYMS.get(call, call).removeprefix("I").lower()


def has_root(call: str) -> bool:
    return family(call) in ("bcast", "gather", "gatherv", "scatter", "scatterv", "reduce")
