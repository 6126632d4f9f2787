"""`pypilot stop`."""

import shlex

import click

from pypilot._base.words import printable
from pypilot._cli.status import answer_of, find_jobs, job_table
from pypilot._launch.task_status import running_lines


@click.command()
@click.argument("task")
@click.argument("name", required=False, metavar="[JOB]")
def stop(task: str, name: str | None) -> None:
    """Stop one running task of a farm or of steward. It is not retried, and the others go on.

    TASK is the name that `pypilot status` shows. JOB is needed if you have several jobs.
    """
    jobs, everything = find_jobs(name)
    if len(jobs) > 1:
        raise click.ClickException(
            f"say which job, as in `pypilot stop TASK JOB`. These are running:\n"
            f"{job_table(everything, jobs)}"
        )
    answer, shown = answer_of(jobs[0], stop=task), printable(shlex.quote(task))
    if answer["stopped"] is None:
        raise click.ClickException(
            f"the process that hands out {shown} has not answered, and may stop it later. "
            "`pypilot status` shows what that process is doing."
        )
    if not answer["stopped"]:
        running = running_lines(answer["tasks"]) if answer["tasks"] else []
        others = "\n".join([" These are:", *running]) if running else " The job has none just now."
        raise click.ClickException(f"no running task is {shown}.{others}")
    click.echo(f"Stopping {shown}")
