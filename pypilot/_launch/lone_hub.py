"""The watch's hub for a job that `pypilot run` has not launched. It runs in a bare Python.

It prints its invitation, and then goes on in the background until the ranks have hung up.
"""

import os
import time

# Every rank connects as soon as it has the address.
_CALLING_SECONDS = 120.0


def main(arguments: list[str]) -> None:
    from pypilot._launch.output import Output
    from pypilot._launch.rank_states import RankStates
    from pypilot._launch.status_server import StatusServer, many_files

    # The rank that has started it must be left with no child.
    if os.fork():
        os._exit(0)
    size, hosts = map(int, arguments)
    with many_files():
        server = StatusServer(RankStates(size, None), Output(False), None, None, hosts == 1)
        print(server.invitation, flush=True)
        os.close(1)
        deadline = time.monotonic() + _CALLING_SECONDS
        while time.monotonic() < deadline and not any(hub.is_full for hub in server.hubs):
            server.listen(1)
        server.stop_listening()
        for hub in server.hubs:
            if hub.is_full:
                hub.wait()
    os._exit(0)
