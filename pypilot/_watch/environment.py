"""The variables that make a rank's Python start the watch."""

import os
from collections.abc import Mapping

# It holds the hub's invitation, or else START and the module with which rank 0 is to start a hub.
HUB, START = "_PYPILOT_HUB", "start:"
# A rank calls the hub in this role, which the size of its COMM_WORLD follows.
ROLE = "watch/"


def watching(environment: Mapping[str, str], invitation: str) -> dict[str, str]:
    folders = [os.path.join(os.path.dirname(__file__), "startup"), environment.get("PYTHONPATH")]
    return {HUB: invitation, "PYTHONPATH": os.pathsep.join(filter(None, folders))}
