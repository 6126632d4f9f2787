"""Writes an HTCondor submit description, whose policy queues the job again."""

import itertools
import math
import os
import re
import shlex

from pypilot._cli.submit.request import AGAIN_STATUS, Request, Submission, refuse_line_breaks
from pypilot._os.cores import THREAD_VARIABLES, thread_shares

_SETTING = re.compile(r"\+?[A-Za-z_][\w.]*\s*=")
# condor_submit's options that take a value, which may itself look like a setting.
_TAKES_A_SETTING = re.compile(r"--?(a|ap|app|appe|appen|append|batch-name)")
_HELD_FOR_TIME = "HoldReasonCode =?= 46"
# HTCondor sets the first of these for the job's own machine, and a shell sets the rest.
_NOT_INHERITED = re.compile(
    r"_CONDOR_.*|TMPDIR|TE?MP|(CUDA|NVIDIA|ROCR)_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|BATCH_SYSTEM"
    r"|SHELLOPTS|BASHOPTS|BASH_VERSINFO|E?UID|PPID|PWD|OPTIND"
)


def submission(request: Request) -> Submission:
    environment_file = f"{request.stem}.env"
    arguments = [os.path.abspath(environment_file), *request.command]
    refuse_line_breaks([*arguments, *request.options], "a submit description")
    may_go_on = f"NumJobStarts <= {request.again}"
    stem = f"{request.name}-$(ClusterId)"
    settings = {
        "universe": "vanilla",
        "batch_name": request.name,
        # Python itself may need the user's environment in order to start.
        "executable": "/bin/sh",
        "arguments": '"' + " ".join(map(_quoted, arguments)) + '"',
        "transfer_executable": "false",
        "should_transfer_files": "NO",
        "request_cpus": request.processes,
        "request_memory": request.memory and f"{math.ceil(request.memory / 2**20)}M",
        "output": f"{stem}.out",
        "error": f"{stem}.err",
        "log": f"{stem}.log",
        "erase_output_and_error_on_restart": "false",
        # Before 24.0.19, allowed_execute_duration is ignored for a job that starts quickly.
        "allowed_job_duration": math.ceil(request.seconds),
        "on_exit_remove": f"!(ExitCode =?= {AGAIN_STATUS} && {may_go_on})",
        "periodic_release": f"{_HELD_FOR_TIME} && {may_go_on}",
        # HTCondor itself puts an evicted job back in the queue, however often.
        "periodic_remove": (
            f"(JobStatus == 1 || (JobStatus == 5 && {_HELD_FOR_TIME})) && !({may_go_on})"
        ),
    }
    lines = [f"{name} = {value}" for name, value in settings.items() if value]
    submitter = ["condor_submit"]
    for before, word in itertools.pairwise(["", *request.options]):
        is_setting = _SETTING.match(word) and not _TAKES_A_SETTING.fullmatch(before)
        (lines if is_setting else submitter).append(word)
    # An evicted job can be matched again long before periodic_remove is next looked at.
    limit = f"requirements = ($(requirements:true)) && {may_go_on}"
    # The empty line ends a setting whose last character, a backslash, would take in the next.
    text = "\n".join([*lines, "", limit, "queue\n"])
    return Submission(text, ".sub", submitter, {environment_file: _environment(request.options)})


def _environment(options: list[str]) -> str:
    """Return a script that runs its arguments in our environment.

    With `getenv`, the user's tokens would be in the job's ad, which anyone can read.
    """
    variables = dict(os.environ)
    if thread_shares(1):
        variables |= dict.fromkeys(THREAD_VARIABLES, "1")
    settings = [word for word in options if re.match(r"(?i)env(ironment)?\s*=", word)]
    chosen = set(re.findall(r"(\w+)=", " ".join(word.partition("=")[2] for word in settings)))
    # HTCondor tells every rank to start a thread for each of the job's cores.
    lines = [f"unset {name}" for name in THREAD_VARIABLES if name not in chosen]
    unusual = []  # A shell cannot set a name such as that of an exported function.
    for name, value in variables.items():
        if name in chosen or _NOT_INHERITED.fullmatch(name):
            continue
        if name.isascii() and name.isidentifier():
            lines.append(f"export {name}={shlex.quote(value)}")
        else:
            unusual.append(f"{name}={value}")
    start = shlex.join(["exec", "/usr/bin/env", "--", *unusual]) if unusual else "exec"
    return "\n".join([*lines, f'{start} "$@"\n'])


def _quoted(word: str) -> str:
    if re.fullmatch(r"[\w@%+=:,./-]+", word):
        return word
    # $$(NAME) is replaced late, when the job is matched, so it has an escape of its own. Any other
    # dollar goes outside the quotes, where no macro's name can follow it.
    parts = [""]
    for piece in re.split(r"(\$\$(?=\$*\()|\$)", word):
        if piece == "$":
            parts.append("")
        else:
            parts[-1] += "$$(DOLLARDOLLAR)" if piece == "$$" else piece
    return "$".join("'" + part.replace("'", "''").replace('"', '""') + "'" for part in parts)
