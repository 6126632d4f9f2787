"""Writes a Slurm job script, which submits itself again while there is work left."""

import itertools
import math
import re
import shlex

import click

from pypilot._cli.submit.request import AGAIN_STATUS, Request, Submission, refuse_line_breaks

# These are about the act of submitting, so a job that submits the next must not repeat them.
_FIRST_TIME_ONLY = ("-W", "--wait", "-H", "--hold", "--test-only", "--parsable")

_QUEUE_AGAIN = r"""
# $1 counts the jobs before this one, and Slurm counts its own requeues of this one.
used=$((${1:-0} + ${SLURM_RESTART_COUNT:-0}))
export PYPILOT_AGAIN=$used
if ((used > again)); then
    echo "pypilot: Slurm requeued the job, but --again $again is used up." >&2
    exit 1
fi

queue_again() {
    [[ $decided ]] && return
    decided=yes
    if ((used >= again)); then
        echo "pypilot: the job $1, and --again $again is used up." >&2
        return
    fi
    echo "pypilot: the job $1, so it is queued again ($((used + 1)) of $again)." >&2
    (
        # The next job must not inherit this one's description.
        options+=(--dependency="afterany:$SLURM_JOB_ID")
        [[ $SLURM_ARRAY_TASK_ID ]] && options+=(--array="$SLURM_ARRAY_TASK_ID")
        for name in "${!SLURM_@}"; do
            [[ $name == SLURM_CONF* || $name == SLURM_MPI_TYPE ]] || unset "$name"
        done
        unset SBATCH_WAIT
        sbatch "${options[@]}" "$0" $((used + 1)) >&2
    )
}

# Slurm sends SIGTERM at the time limit, on eviction, for scancel and as an early warning.
# Only it knows which.
on_sigterm() {
    # Under proctrack/cgroup only this shell has the signal. Under the others the program has it
    # too, and takes two that come together for one.
    kill -TERM $! 2>/dev/null
    local facts
    facts=" $(scontrol --oneliner show job "$SLURM_JOB_ID") "
    if [[ $facts != *" JobState="* ]]; then
        echo "pypilot: Slurm did not say why the job ends, so it is not queued again." >&2
    elif [[ $facts != *" Restarts=${SLURM_RESTART_COUNT:-0} "* ]]; then
        : # Slurm has requeued the job itself.
    elif [[ $facts =~ \ (JobState=TIMEOUT|Reason=TimeLimit)\  ]]; then
        queue_again "met its time limit"
    elif [[ $facts =~ \ (JobState=PREEMPTED\ |PreemptTime=[0-9]) ]]; then
        queue_again "was evicted"
    elif [[ $facts == *" JobState=RUNNING "* ]]; then
        return
    fi
    decided=yes
}
decided=
trap on_sigterm TERM
# With --signal=B:, Slurm warns only this shell.
trap 'kill -USR1 $!' USR1
trap 'kill -USR2 $!' USR2

# Only a wait for the background lets a trap run at once.
"${program[@]}" &
while kill -0 $! 2>/dev/null; do wait $!; done
wait $!
status=$?
((status == again_status)) && queue_again "ended with status $status"
exit $status
"""


def submission(request: Request) -> Submission:
    refuse_line_breaks(request.options, "an #SBATCH line")
    directives = [
        f"--job-name={request.name}",
        f"--ntasks={request.processes}",
        f"--time={math.ceil(request.seconds / 60)}",
        "--requeue" if request.again else "--no-requeue",
        "--open-mode=append",
        "--export=ALL",
    ]
    if request.memory:
        cpus = request.processes * _cpus_per_task(request.options)
        directives.append(f"--mem-per-cpu={math.ceil(request.memory / cpus / 2**20)}M")
    if any(word.partition("=")[0] == "--restarts" for word in request.command):
        directives.append("--no-kill")  # Or else the loss of any node ends the whole job.
    lasting = [word for word in request.options if word not in _FIRST_TIME_ONLY]
    lines = ["#!/bin/bash", *(f"#SBATCH {line}" for line in [*directives, *_lines(lasting)]), ""]
    # Variables such as SBATCH_TIMELIMIT override those lines. Only the command line overrides them.
    options = [*directives, *lasting]
    if request.again:
        lines += [
            f"options=({shlex.join(options)})",
            f"program=({shlex.join(request.command)})",
            f"again={request.again}",
            f"again_status={AGAIN_STATUS}",
            _QUEUE_AGAIN,
        ]
    else:
        lines.append(f"exec {shlex.join(request.command)}\n")
    once = [word for word in request.options if word in _FIRST_TIME_ONLY]
    return Submission("\n".join(lines), ".sbatch", ["sbatch", *options, *once])


def _cpus_per_task(options: list[str]) -> int:
    count = "1"
    for word, following in itertools.pairwise([*options, ""]):
        if word.startswith("--cpus-per-g"):
            raise click.UsageError(
                "--memory is shared among the job's CPUs, whose number --cpus-per-gpu leaves open. "
                "Give Slurm's --mem or --mem-per-gpu in its place."
            )
        # sbatch takes any unambiguous beginning of a long option.
        if match := re.fullmatch(r"(?:-c|--cpus-per-t[ask]*=?)(.*)", word):
            count = match[1] or following
    if not count.isdecimal() or not int(count):
        raise click.UsageError(f"--cpus-per-task takes a number of CPUs, not {count!r}.")
    return int(count)


def _lines(options: list[str]) -> list[str]:
    """Put each option on a line with its value."""
    lines: list[str] = []
    for word in options:
        if lines and not word.startswith("-"):
            lines[-1] += f" {_quoted(word)}"
        else:
            lines.append(_quoted(word))
    return lines


def _quoted(word: str) -> str:
    """Quote for sbatch, which reads these lines by rules of its own."""
    if shlex.quote(word) == word:
        return word
    return '"' + re.sub(r'(["\\])', r"\\\1", word) + '"'
