"""Read a farm's journal, or keep a program's own tasks and attempts in one."""

from pypilot._farm.errors import JournalError
from pypilot._farm.journal import Attempt, Journal, JournalReader, Task

__all__ = ["Attempt", "Journal", "JournalError", "JournalReader", "Task"]
