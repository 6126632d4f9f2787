"""pypilot's progress line, tables, sizes and times, for programs that report their own work."""

from pypilot._base.progress import LoadProgress, Progress
from pypilot._base.tables import format_table
from pypilot._base.units import format_duration, format_size
from pypilot._base.words import printable

__all__ = [
    "LoadProgress",
    "Progress",
    "format_duration",
    "format_size",
    "format_table",
    "printable",
]
