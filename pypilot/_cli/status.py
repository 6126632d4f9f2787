"""`pypilot status`."""

import json
import os
import shlex
import time
from collections.abc import Sequence
from typing import Any

import click

from pypilot._base.tables import format_table
from pypilot._base.units import format_duration
from pypilot._base.words import counted, printable, shortened
from pypilot._launch.job_folder import JobRecord, ask, jobs_folder, running_jobs
from pypilot._launch.task_status import task_lines
from pypilot._runtime.picture import STATES, Report, as_data, picture

_FORMAT = 1
_ANSWER_SECONDS = 20


@click.command()
@click.argument("name", required=False, metavar="[JOB]")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for a program to read.")
@click.option("--stacks", is_flag=True, help="Show the stack of every process.")
def status(name: str | None, as_json: bool, stacks: bool) -> None:
    """Show what a running job of yours is doing.

    JOB is the batch system's job id, or the process id of `pypilot run`. Without it, this shows
    your one job, or lists several.
    """
    jobs, everything = find_jobs(name)
    if len(jobs) > 1:
        listing = {"format": _FORMAT, "jobs": [_facts(job, everything) for job in jobs]}
        text = f"{job_table(everything, jobs)}\nTo see one, run `pypilot status JOB`."
        click.echo(json.dumps(listing) if as_json else text)
        return
    [job] = jobs
    answer = answer_of(job)
    reports = [Report(*fields) for fields in answer["reports"]]
    if as_json:
        facts = {"job": _facts(job, everything), "processes": as_data(reports, answer["hosts"])}
        click.echo(json.dumps({"format": _FORMAT, **facts, "tasks": answer["tasks"]}))
        return
    click.echo(
        f"Job {_label(job, everything)}: {printable(_command(job))}, started {_age(job)} ago on "
        f"{job.host}, with {counted(job.size, 'process', 'processes')}"
    )
    if answer["tasks"]:
        click.echo("\n".join([*task_lines(answer["tasks"]), "Processes:"]))
    click.echo("\n".join(picture(reports, STATES if stacks else ())))


def find_jobs(name: str | None) -> tuple[list[JobRecord], list[JobRecord]]:
    """Return the user's jobs that have this name, of which there is at least one, and all."""
    everything = running_jobs()
    jobs = [job for job in everything if name in (None, job.name, str(job.pid), *job.batch_ids)]
    if not everything:
        raise click.ClickException(
            "no job of yours is running. A job is found once `pypilot run` has started it, through "
            f"{jobs_folder()}."
        )
    if not jobs:
        table = job_table(everything)
        raise click.ClickException(f"no running job is {name!r}. These are:\n{table}")
    return jobs, everything


def answer_of(job: JobRecord, stop: str | None = None) -> Any:
    try:
        return ask(job, _ANSWER_SECONDS, stop)
    except TimeoutError:
        problem = (
            f"the job has not answered in {_ANSWER_SECONDS} s. It may be suspended, or its "
            f"`pypilot run` on {job.host} may have been killed."
        )
    except OSError as error:
        problem = f"cannot ask through {job.folder}: {error.strerror}."
        problem = problem if os.path.exists(job.folder) else "the job has just ended."
    raise click.ClickException(problem)


def _label(job: JobRecord, everything: Sequence[JobRecord]) -> str:
    """Return the most familiar name that no other job has."""
    taken = {n for other in everything if other != job for n in (str(other.pid), *other.batch_ids)}
    return next(name for name in (*job.batch_ids, str(job.pid), job.name) if name not in taken)


def _facts(job: JobRecord, everything: Sequence[JobRecord]) -> dict[str, object]:
    facts = {key: getattr(job, key) for key in ("host", "pid", "command", "size", "started")}
    return {"id": _label(job, everything), **facts}


def job_table(everything: Sequence[JobRecord], jobs: Sequence[JobRecord] = ()) -> str:
    rows = [
        (_label(job, everything), job.host, job.size, _age(job), _command(job))
        for job in jobs or everything
    ]
    return format_table([("JOB", "HOST", "PROCESSES", "AGE", "COMMAND"), *rows], "<<>><")


def _command(job: JobRecord) -> str:
    return shortened(shlex.join(job.command), 60)


def _age(job: JobRecord) -> str:
    return format_duration(max(1, round(time.time() - job.started)))
