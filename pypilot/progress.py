"""pypilot's progress line, task log, tables, sizes and times, for programs that report on work."""

from pypilot._api.task_log import TaskAttempt, TaskLog
from pypilot._base.progress import LoadProgress, Progress
from pypilot._base.tables import format_table
from pypilot._base.units import format_duration, format_size
from pypilot._base.words import printable

__all__ = [
    "LoadProgress",
    "Progress",
    "TaskAttempt",
    "TaskLog",
    "format_duration",
    "format_size",
    "format_table",
    "printable",
]
