import pytest
from mpi4py.MPI import COMM_WORLD

import pypilot as pi

pytestmark = pytest.mark.mpi(min_size=3)


def refused(words, call, *args, **keywords):
    with pytest.raises(pi.PilotError, match=words):
        call(*args, **keywords)


def test_mistakes_in_configuration():
    stale = pi.configure([]).process(print)
    pilot = pi.configure([])
    a, b, *_ = (pilot.process(int) for _ in range(pilot.size - 1))
    ab, ba = pilot.channel(a, b), pilot.channel(b, a)
    refused("too few ranks.*mpiexec -n", pilot.process, int)
    refused("takes a function", pilot.process, None)
    refused("generator or async", pilot.process, lambda: (yield))
    refused("to itself", pilot.channel, a, a)
    refused("must be pi.MAIN or", pilot.channel, 0, a)
    refused("earlier configure", pilot.channel, stale, b)
    refused("on the rim .* twice", pilot.broadcaster, pi.MAIN, [a, a])
    refused("its own rim", pilot.gatherer, [a, b], a)
    refused("order of the arguments", pilot.reducer, pi.MAIN, [a])
    refused("one reader", pilot.selector, [ab, ba])
    refused("one bundle", pilot.selector, [ab, ab])
    refused("running phase", ab.write, "%d", 1)
    refused("running phase", pilot.selector([ab]).select)
    pilot.run(int)
    refused("configuration phase", pilot.run, int)


def test_mistakes_while_running(buffered):
    def work():
        refused("P1 called write.*only its writer, MAIN", out.write, "%d", 1)
        refused("only its hub, MAIN", total.reduce, "%+/d")
        refused("only its hub, MAIN", shares.scatter, "%d", [1])
        refused("only its writer", out.close)
        refused("needs an operator", total.write, "%d", 1)
        refused("a timeout is", out.read, "%d", timeout=-1)
        refused("takes no argument", out.read, "%d", 5)

    def main():
        refused("only its reader, P1", out.read, "%d")
        refused("only its reader", out.has_data)
        refused("only its reader", out.messages, "%d")
        refused("is its hub, whose call is reduce", total.write, "%+/d", 1)
        refused("cannot read one channel", total[0].read, "%d")
        refused("cannot write one channel", shares[0].write, "%d", 1)
        refused("a sequence of 1 shares", shares.scatter, "%d", [1, 2])
        refused("share of P1", shares.scatter, "%d", [0.5])
        refused("configuration phase", buffered.channel, pi.MAIN, worker)
        refused("while a job is running", pi.configure)

    worker = buffered.process(work)
    buffered.process(lambda: refused("P2 is not in it", total.write, "%+/d", 1))
    out, shares = buffered.channel(pi.MAIN, worker), buffered.scatterer(pi.MAIN, [worker])
    total = buffered.reducer([worker], pi.MAIN)
    buffered.run(main)


def test_ranks_with_different_graphs_do_not_start(buffered):
    worker = buffered.process(int)
    buffered.channel(*([worker, pi.MAIN] if COMM_WORLD.rank == 2 else [pi.MAIN, worker]))
    refused(
        "rank 0 has .* from rank 0 to rank 1\n  rank 2 has .* from rank 1 to", buffered.run, int
    )
