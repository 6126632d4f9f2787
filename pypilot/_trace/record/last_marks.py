"""Marks in a trace's header how the process really ended: by a crash, or with a failing status.

No Python code runs at either moment, so only the compiled twin, `last_marks.pyx`, can do it.
"""

from pathlib import Path


def mark_the_end_in(path: Path) -> None:
    """From now until the process ends, or the next call, the marks go to this calls file."""
