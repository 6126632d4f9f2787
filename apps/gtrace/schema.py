"""The two tables of the trace that hold events."""

from typing import NamedTuple

EVENT_TYPES = (
    "SUBMIT",
    "SCHEDULE",
    "EVICT",
    "FAIL",
    "FINISH",
    "KILL",
    "LOST",
    "UPDATE_PENDING",
    "UPDATE_RUNNING",
)


class Table(NamedTuple):
    name: str
    width: int
    type_column: int


JOB_EVENTS = Table("job_events", 8, 3)
TASK_EVENTS = Table("task_events", 13, 5)
TABLES = (JOB_EVENTS, TASK_EVENTS)
