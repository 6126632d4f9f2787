"""An exception comes at each step of a look at unfinished sends. None may lose its memory."""

import itertools
import sys

from mpi4py import MPI

from pypilot._transport.mpi_mailbox import Outbox


def raise_at(step):
    steps = itertools.count()

    def on_call_or_return(*_):
        if next(steps) == step:
            raise TimeoutError

    sys.setprofile(on_call_or_return)


comm, outbox = MPI.COMM_SELF, Outbox()
for step in itertools.count():
    sent = bytes([step]) * 100
    outbox.hold(comm.Issend(sent, 0), sent)
    try:
        raise_at(step)
        outbox.is_sending()
        sys.setprofile(None)
        break
    except TimeoutError as error:
        assert error.__context__ is None, step
    finally:
        assert outbox.is_sending(), step
        comm.Recv(room := bytearray(100), 0)
        while outbox.is_sending():
            pass
        assert room == sent
print(step > 3)
