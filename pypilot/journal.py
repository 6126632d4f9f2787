"""Read a farm's journal, or keep a program's own tasks and attempts in one."""

from pypilot._journal.errors import JournalError
from pypilot._journal.store import Attempt, Journal, JournalReader, Task

__all__ = ["Attempt", "Journal", "JournalError", "JournalReader", "Task"]
