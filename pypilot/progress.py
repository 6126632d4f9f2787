"""The farm's progress line, for programs that count their own work."""

from pypilot._farm.progress import Progress

__all__ = ["Progress"]
