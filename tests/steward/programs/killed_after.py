"""Usage: STEP ARGUMENT... Runs steward, and kills it after the first call of STEP."""

import os
import signal
import sys

from pypilot_apps.steward.archive import Archive
from pypilot_apps.steward.cli import main
from pypilot_apps.steward.outputs import OutputGuard

owner_name, name = sys.argv.pop(1).split(".")
owner = {"os": os, "Archive": Archive, "OutputGuard": OutputGuard}[owner_name]
step = getattr(owner, name)


def step_and_die(*arguments, **keywords):
    step(*arguments, **keywords)
    os.kill(os.getpid(), signal.SIGKILL)


setattr(owner, name, step_and_die)
main()
