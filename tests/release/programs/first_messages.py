"""Sends each kind of value whose bytes have changed since the first version of the recordings."""

import numpy as np

import pypilot as pi

MODULUS = 7
TABLE = np.arange(20_000).reshape(2, -1).T


def add(left, right):
    return (left + right) % MODULUS


def together():
    for table in (TABLE[:2], TABLE):
        assert (team.broadcast(table) == table).all()
        assert (team.allreduce(table) == 2 * table).all()
        # The first version widened narrow integers.
        assert (team.allreduce(table.astype("i4")) == 2 * table).all()
        assert (team.scan(table.astype("i4"), "*") == table ** (team.index + 1)).all()
    assert team.allreduce(5, add) == 3
    assert len(team.allreduce([TABLE[0]])) == 2
    grid = team.grid((4, 3000), periodic=True)
    grid.exchange(u := grid.scatter(np.ones((4, 3000))))
    assert u.all() and (grid.gather(u) is None) == bool(team.index)


def work():
    channel.write("%f %*f %^ld", 0.5, 1, [0.25], TABLE)
    typed.send(TABLE)
    total.write("%mop/d %+/f", add, 5, 0.5)
    total.write("%+/^ld", TABLE)
    total.write("%+/^d", TABLE)
    together()


pilot = pi.configure()
worker = pilot.process(work)
channel, typed = pilot.channel(worker, pi.MAIN), pilot.channel(worker, pi.MAIN, carries=np.ndarray)
total, team = pilot.reducer([worker], pi.MAIN), pilot.team([pi.MAIN, worker])
with pilot.start():
    half, [quarter], table = channel.read("%f %*f %^ld", 1)
    assert (half, quarter) == (0.5, 0.25) and (table == typed.receive()).all()
    assert total.reduce("%mop/d %+/f", add, own=(5, 0.5)) == (3, 1.0)
    assert (total.reduce("%+/^ld", own=TABLE) == 2 * TABLE).all()
    assert (total.reduce("%+/^d", own=TABLE) == 2 * TABLE).all()
    together()
