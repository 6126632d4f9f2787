"""Names what nobody has read when a job ends. Work that was lost fails the job."""

from pypilot._api.context import Context
from pypilot._api.overlap import never_entered
from pypilot._base import stderr
from pypilot._base.errors import PilotError
from pypilot._base.words import counted
from pypilot._format.layout import note_of
from pypilot._protocol.ends import Inlet
from pypilot._protocol.node import End
from pypilot._protocol.queues import QueueReaderEnd, QueueWriterEnd


def check_unread(context: Context) -> None:
    """Call it once all of this rank's peers have finished."""
    ends = context.node.ends
    for channel in context.graph.channels:
        end = ends.get(channel.number)
        if isinstance(end, Inlet) and (unread := end.unread()):
            which = "it" if len(unread) == 1 else "the first"
            kind = f'{which} has the format "{note_of(unread[0]).text}"'
            stderr.warn(
                f"{counted(len(unread), 'message')} on {channel} went unread; "
                f"{f'it carries {channel.carries}' if channel.carries else kind}."
            )
    for call, subject in context.unbegun_writes.values():
        raise never_entered(call, subject)
    for queue in context.graph.queues:
        if lost := max(_lost_items(ends.get(link)) for link in queue.links):
            raise PilotError(
                f"{counted(lost, 'item')} on {queue} went unread, since no reader was left to "
                "take the work. Let a reader loop with `for item in queue:` until the close. If "
                f"the rest is not needed, let {queue.writer.name} call discard() on the queue."
            )


def check_received(context: Context) -> None:
    """Call it once all ranks have finished, since any member of a team may send to this one."""
    name_of, streams = context.graph.name_of, context.node.streams
    for unread in streams.unread(name_of) if streams else ():
        stderr.warn(f"{name_of(context.rank)} never received {unread}.")


def _lost_items(end: End | None) -> int:
    if isinstance(end, QueueWriterEnd) and not end.store.has_discarded:
        return len(end.store.held)
    # A reader keeps an item if an exception ended its receive.
    if isinstance(end, QueueReaderEnd) and not end.has_discarded:
        return len(end.inlet.unread())
    return 0
