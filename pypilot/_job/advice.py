"""The last line of a report, which says how to look closer."""

import shlex

from pypilot._api.context import Phase
from pypilot._base.failure import Failure, Kind
from pypilot._base.place import shortened
from pypilot._base.words import printable
from pypilot._job.program import Program, is_a_cell, own_program
from pypilot._job.settings import LONGEST_TURN, RACE_TIMEOUTS, Settings
from pypilot._runtime.job import Job


def with_advice(job: Job | None, failure: Failure, settings: Settings | None = None) -> str:
    """Return the report, with the line if it is about a process that was running."""
    if not job or job.context.phase is not Phase.RUNNING or failure.kind is Kind.INTERRUPT:
        return failure.report
    context, program, first = job.context, own_program(), ""
    if is_a_cell():
        program = program._replace(options=(), target="SCRIPT")
        first = "save the cell as a script, and "
    if _is_a_farm(job):
        advice = "start the program on one process, where it can have a debugger"
    elif job.recording:
        name = context.graph.name_of(context.rank)
        words = ["pypilot", "replay", shortened(job.recording), "--process", name, "--pdb"]
        if is_a_cell():
            words += ["--program", program.target]
        advice = f"run `{shlex.join(words)}`"
    else:
        settings = settings or Settings("simulate", context.transport.size)
        command = simulate_command(settings._replace(pdb=True), program)
        advice = f"run `{command}`, or record with -pisvc=r for `pypilot replay`"
    return f"{failure.report}\nTo look closer, {first}{printable(advice)}."


def simulate_command(settings: Settings, program: Program, *, names_seed: bool = False) -> str:
    words = ["pypilot", "simulate", "-n", str(settings.size)]
    if settings.seed or names_seed:
        words += ["--seed", str(settings.seed)]
    if settings.race_timeouts != RACE_TIMEOUTS:
        words += ["--race-timeouts", repr(settings.race_timeouts)]
    if settings.longest_turn != LONGEST_TURN:
        words += ["--longest-turn", repr(settings.longest_turn)]
    if settings.pdb:
        words.append("--pdb")
    return shlex.join([*words, *program.as_typed()])


def _is_a_farm(job: Job) -> bool:
    functions = [function for function, _ in job.context.graph.work.values()]
    return any(hasattr(getattr(f, "__self__", None), "serves_a_farm") for f in functions)
