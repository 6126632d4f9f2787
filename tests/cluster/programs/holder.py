"""Uses a journal or a trace where the locks named in LOCAL_LOCKS do not reach another process."""

import fcntl
import os
import sys
from pathlib import Path

import pypilot as pi
from pypilot._base import lease
from pypilot._trace.read.files import read_trace
from pypilot.journal import Journal, JournalError, JournalReader

for name in os.environ["LOCAL_LOCKS"].split():
    setattr(fcntl, name, lambda *_: None)
if sys.argv[1] != "look":
    lease.TERM_SECONDS, lease._RENEWAL_SECONDS = 2.0, 0.2


def hold():
    with Journal("j.db") as journal:
        print("holding", flush=True)
        sys.stdin.readline()
        journal.set_note("writer", os.getpid())


try:
    if sys.argv[1] == "hold":
        pi.configure(services="j").run(hold)
    elif sys.argv[1] == "look":
        print(JournalReader("j.db").in_use(), read_trace(Path("pilot.trace")).lanes[0].state)
    else:
        Journal("j.db").close()
        print("opened")
except JournalError as error:
    print(error)
