"""Everything that is worked out from a trace, for the summary, the page and the export."""

from dataclasses import dataclass
from pathlib import Path

from pypilot._trace.clocks import align
from pypilot._trace.critical import CriticalPath, find_critical_path
from pypilot._trace.ending import Ending, find_ending
from pypilot._trace.messages import Messages, match
from pypilot._trace.model import Trace
from pypilot._trace.reader import read_trace
from pypilot._trace.waiting import Waiting, find_waiting


@dataclass
class Analysis:
    trace: Trace
    messages: Messages
    waiting: Waiting
    path: CriticalPath
    ending: Ending


def analyse(folder: Path) -> Analysis:
    trace = read_trace(folder)
    messages = match(trace)
    align(trace, messages)
    waiting = find_waiting(trace, messages)
    path = find_critical_path(trace, waiting)
    return Analysis(trace, messages, waiting, path, find_ending(trace, messages))
