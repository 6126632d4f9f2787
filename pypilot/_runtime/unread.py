"""Names what nobody has read when a job ends."""

import sys

from pypilot._api.graph import Graph
from pypilot._base.words import counted
from pypilot._format.layout import note_of
from pypilot._protocol.ends import Inlet
from pypilot._protocol.node import Node
from pypilot._protocol.queues import Asker, Tap


def warn_of_unread(graph: Graph, node: Node) -> None:
    for channel in graph.channels:
        end = node.ends.get(channel.number)
        if isinstance(end, Inlet) and (unread := end.unread()):
            which = "it" if len(unread) == 1 else "the first"
            kind = f'{which} has the format "{note_of(unread[0]).text}"'
            _warn(len(unread), "message", channel, _carries(channel.carries) or kind)
    for queue in graph.queues:
        for end in map(node.ends.get, queue.links):
            # A reader keeps an item if an exception ended its receive.
            if isinstance(end, Asker):
                _warn(len(end.inlet.unread()), "item", queue, _carries(queue.carries))
            elif isinstance(end, Tap):
                _warn(len(end.stock.held), "item", queue, _carries(queue.carries))
                break


def _carries(name: str) -> str:
    return name and f"it carries {name}"


def _warn(count: int, noun: str, subject: object, kind: str) -> None:
    if count:
        sys.stderr.write(
            f"pypilot: warning: {counted(count, noun)} on {subject} went unread; {kind}.\n"
        )
