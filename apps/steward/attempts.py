"""Turns a worker's result into what the journal keeps of the try."""

from pypilot import journal

from .execution import TryResult, TrySpec
from .records import DONE
from .rules import Task
from .states import TaskStates

_RESOURCES = (
    *("user_seconds", "system_seconds", "peak_virtual_bytes"),
    *("read_bytes", "written_bytes", "read_calls", "write_calls"),
)


def named_inputs(states: TaskStates, number: int, task: Task, result: TryResult) -> dict[str, int]:
    """Learn from the files that a try has seen, and return the content of those that it read."""
    seen = dict(result.seen or {})
    for path, observation in seen.items():
        if observation.version:
            states.file_index.learn(path, observation.version)
    for path in states.graph.given_files(number):
        seen.pop(path, None)
    written = result.usage.written_bytes if result.usage else None
    return states.named.record(
        task,
        seen,
        succeeded=result.outcome == DONE,
        wrote_more=written != sum(output.size for output in result.outputs),
        alone=len(states.plan.rule(number)) == 1,
    )


def attempt_of(spec: TrySpec, result: TryResult, input_bytes: int) -> journal.Attempt:
    extra: dict[str, object] = {"input_bytes": input_bytes}
    if result.outcome == DONE:
        extra["output_bytes"] = sum(output.size for output in result.outputs)
    given = {"time": spec.limits.time, "memory": spec.limits.memory, "disk": spec.limits.disk}
    if limits := {name: value for name, value in given.items() if value}:
        extra["limits"] = limits
    attempt = journal.Attempt(
        spec.task.key,
        spec.task.name,
        result.outcome,
        host=result.host,
        started=result.started,
        error=f"{result.error}\n{result.stderr}".strip(),
        extra=extra,
    )
    if not (usage := result.usage):
        return attempt
    extra["ending"] = usage.ending
    extra |= {name: value for name in _RESOURCES if (value := getattr(usage, name)) is not None}
    return attempt._replace(
        wall_seconds=usage.wall_seconds,
        cpu_seconds=usage.cpu_seconds,
        peak_memory_bytes=usage.peak_memory_bytes,
    )
