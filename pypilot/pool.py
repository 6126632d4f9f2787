"""The pool under the farm, for programs that keep their own queue of tasks, as steward does."""

from pypilot._pool.hosts import Host
from pypilot._pool.links import Workers
from pypilot._pool.placement import Grant
from pypilot._pool.pool import Pool
from pypilot._pool.tasks import Ending, Kind, Need, Report, Source, Task
from pypilot._pool.worker import Post, Runner

__all__ = [
    "Ending",
    "Grant",
    "Host",
    "Kind",
    "Need",
    "Pool",
    "Post",
    "Report",
    "Runner",
    "Source",
    "Task",
    "Workers",
]
