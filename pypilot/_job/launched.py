"""The mode of a process that the user or a launcher has started."""

from typing import Any

from pypilot._base.failure import Failure
from pypilot._job import modes
from pypilot._job.fallback import Fallback, GrowingTransport
from pypilot._runtime.job import Job
from pypilot._runtime.output import print_last_words
from pypilot._transport.interface import Transport
from pypilot._transport.library import connect


class Launched(modes.Mode):
    def __init__(self) -> None:
        super().__init__()
        self.fallback = Fallback(self.folder)

    def connect(self, comm: Any) -> Transport:
        transport = connect(comm)
        if transport.size == 1:
            return GrowingTransport(0, lambda: self.fallback.obstacle(comm))
        from pypilot._job.debugger import watch_breakpoints_on_a_rank

        watch_breakpoints_on_a_rank(transport.rank, transport.size)
        return transport

    def before_start(self, job: Job) -> None:
        if job.is_alone and job.context.graph.work:
            self.fallback.start(job, self.jobs_started)

    def report(self, job: Job | None, failure: Failure) -> None:
        from pypilot._job.advice import with_advice

        print_last_words(with_advice(job, failure))


def current_mode() -> modes.Mode:
    if mode := modes.chosen():
        return mode
    modes.choose(mode := Launched())
    return mode
