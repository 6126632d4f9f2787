"""steward, unable to start the Python process that measures a command."""

import sys

from pypilot_apps.steward.cli import main

sys.executable = "/bin/false"
main()
