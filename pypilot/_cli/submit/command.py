"""The `pypilot submit` command."""

import os
import re
import secrets
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click

from pypilot._base import stderr
from pypilot._base.units import parse_duration, parse_size
from pypilot._cli.run import run
from pypilot._cli.submit import htcondor, slurm
from pypilot._cli.submit.request import Request, Submission, job_name
from pypilot._launch.launcher import LaunchError, find_program
from pypilot._transport.slurm_step import outside_step

_SYSTEMS = {"slurm": slurm.submission, "htcondor": htcondor.submission}
# These start their own processes, so the job runs them once.
_LAUNCHERS = ("pypilot", "srun", "mpiexec", "mpirun")
_OPTIONS = "pypilot.scheduler_options"


class _WithSchedulerOptions(click.Command):
    """Sets unknown options aside whole. Click would find its own -n within Slurm's -pnormal."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        is_flag = {
            name: option.is_flag
            for option in self.get_params(ctx)
            if isinstance(option, click.Option)
            for name in option.opts
        }
        own: list[str] = []
        others: list[str] = []
        words = iter(args)
        for word in words:
            if word == "--":
                own += [word, *words]
            elif word in is_flag:
                own += [word] if is_flag[word] else [word, next(words, "")]
            elif word.partition("=")[0] in is_flag or re.fullmatch(r"-n\d+", word):
                own.append(word)
            else:
                others.append(word)
        if others and "--" not in own and not set(own) & set(ctx.help_option_names):
            ctx.fail("put -- before the command, to tell it from the scheduler's options.")
        ctx.meta[_OPTIONS] = others
        return super().parse_args(ctx, own)


def _time_limit(text: str) -> float:
    if re.fullmatch(r"[\d.]+", text):
        raise ValueError(f"give a unit, as in {text}s, {text}m or {text}h")
    return parse_duration(text)


def _memory(text: str) -> int:
    if re.fullmatch(r"[\d.]+", text):
        raise ValueError(f"give a unit, as in {text}M or {text}G")
    return parse_size(text)


@click.command(cls=_WithSchedulerOptions)
@click.option("--to", "system", type=click.Choice(list(_SYSTEMS)), required=True)
@click.option(
    "-n",
    "--processes",
    type=click.IntRange(min=1),
    required=True,
    metavar="N",
    help="How many processes to start, with a core for each.",
)
@click.option(
    "--time",
    "seconds",
    type=_time_limit,
    required=True,
    metavar="TIME",
    help="The time limit of each job, such as 90m or 04:00:00.",
)
@click.option(
    "--memory", type=_memory, metavar="SIZE", help="The memory of all processes together."
)
@click.option(
    "--again",
    type=click.IntRange(min=0),
    default=0,
    metavar="N",
    help="Queue the job again, up to N times, after its time limit, an eviction or status 85.",
)
@click.option("--dry-run", is_flag=True, help="Print the job's script, and submit nothing.")
@click.argument("command", nargs=-1, required=True, metavar="[SCHEDULER OPTIONS] -- COMMAND...")
@click.pass_context
def submit(
    context: click.Context,
    system: str,
    processes: int,
    seconds: float,
    memory: int | None,
    again: int,
    dry_run: bool,
    command: tuple[str, ...],
) -> None:
    """Submit a batch job that runs COMMAND as `pypilot run` does.

    Any other option before -- goes to sbatch or condor_submit. To give `pypilot run` options,
    begin COMMAND with it: pypilot submit ... -- pypilot run --restarts 3 sweep.py
    """
    program, launch = _launch(list(command), processes, may_be_missing=dry_run)
    options = context.meta[_OPTIONS]
    name = job_name(program)
    stem = f"{name}-{secrets.token_hex(4)}"
    request = Request(name, stem, launch, processes, seconds, memory, again, options)
    submission = _SYSTEMS[system](request)
    if dry_run:
        click.echo(os.fsencode(submission.text), nl=False)
        stderr.say(f"this would go to: {shlex.join(submission.submitter)}")
    else:
        sys.exit(_hand_in(submission, stem + submission.suffix))


def _launch(words: list[str], processes: int, may_be_missing: bool) -> tuple[list[str], list[str]]:
    """Return the user's program with its arguments, and the command that the job runs."""
    if words[1:3] == ["-m", "pypilot"]:
        words = words[2:]
    name = Path(words[0]).name
    if name == "pypilot" and words[1:2] == ["run"]:
        words = words[2:]
    elif name in _LAUNCHERS:
        return words, words if may_be_missing else [*find_program(words[0]), *words[1:]]
    # A mistake is better found now than after hours in the queue.
    program = list(run.make_context("pypilot run", list(words)).params["command"])
    if not may_be_missing:
        find_program(program[0])
    return program, [sys.executable, "-P", "-m", "pypilot", "run", "-n", str(processes), *words]


def _hand_in(submission: Submission, script: str) -> int:
    """Keep the script in the current folder, as a record of the job, and submit it."""
    if not shutil.which(submission.submitter[0]):
        raise LaunchError(
            f"there is no {submission.submitter[0]} on PATH. Submit from a login node of the "
            "cluster, or see the job's script with --dry-run."
        )
    try:
        for name, text in {script: submission.text, **submission.private_files}.items():
            with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(os.fsencode(text))
    except OSError as error:
        raise LaunchError(f"cannot write the job's script here: {error.strerror}.") from None
    stderr.say(f"the job's script is {script}")
    status = subprocess.call([*submission.submitter, script], env=outside_step(os.environ))
    for name in submission.private_files:
        if status:
            os.unlink(name)
        else:
            stderr.say(f"keep {name} until the job has ended, then delete it.")
    return status
