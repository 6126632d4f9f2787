"""The script that starts a simulation's server: `_simulator.py SETTINGS PROGRAM...`."""

import os
import sys

if __name__ == "__main__":
    # This folder's modules must not shadow any other, and pypilot may not be installed.
    if not sys.flags.safe_path:
        del sys.path[0]
    sys.path.append(os.path.dirname(os.path.dirname(__file__)))
    settings, *program = sys.argv[1:]  # Importing pypilot takes the -pi options out.
    from pypilot._debug.server import serve

    del sys.path[-1]
    sys.exit(serve(settings, program))
