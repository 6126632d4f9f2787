"""Prints all that the journals named on the command line hold, in the release's fields."""

import sys

from pypilot.journal import JournalReader

for path in sys.argv[1:]:
    with JournalReader(path) as journal:
        print(sorted(journal.counts().items()))
        for task in journal.tasks():
            print(task[:6])
        for attempt in journal.attempts():
            print(attempt[:10], dict(attempt.extra))
