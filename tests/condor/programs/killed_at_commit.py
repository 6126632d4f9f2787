"""condor-report, killed just before it commits to the database."""

import os
import signal

from pypilot_apps.condor import cli, store

store.Store.commit = lambda self: os.kill(os.getpid(), signal.SIGKILL)
cli.main()
