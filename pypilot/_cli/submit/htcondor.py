"""Writes an HTCondor submit description, whose policy queues the job again."""

import itertools
import math
import re

from pypilot._cli.submit.request import AGAIN_STATUS, Request, Submission, refuse_line_breaks
from pypilot._runtime.warden import THREAD_VARIABLES, thread_shares

_SETTING = re.compile(r"\+?[A-Za-z_][\w.]*\s*=")
# condor_submit's options that take a value, which may itself look like a setting.
_TAKES_A_SETTING = re.compile(r"--?(a|ap|app|appe|appen|append|batch-name)")
_HELD_FOR_TIME = "HoldReasonCode =?= 47"


def submission(request: Request) -> Submission:
    refuse_line_breaks([*request.command, *request.options], "a submit description")
    executable, *arguments = request.command
    may_go_on = f"NumJobStarts <= {request.again}"
    stem = f"{request.name}-$(ClusterId)"
    threads = " ".join(f"{name}=1" for name in THREAD_VARIABLES if thread_shares(1))
    settings = {
        "universe": "vanilla",
        "batch_name": request.name,
        "executable": executable.replace("$", "$(DOLLAR)"),
        "arguments": '"' + " ".join(map(_quoted, arguments)) + '"',
        "getenv": "true",
        # HTCondor would tell every rank to start a thread for each of the job's cores.
        "environment": threads and f'"{threads}"',
        "transfer_executable": "false",
        "should_transfer_files": "NO",
        "request_cpus": request.processes,
        "request_memory": request.memory and f"{math.ceil(request.memory / 2**20)}M",
        "output": f"{stem}.out",
        "error": f"{stem}.err",
        "log": f"{stem}.log",
        "allowed_execute_duration": math.ceil(request.seconds),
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
    # The empty line ends a setting whose last character, a backslash, would take in the next.
    return Submission("\n".join([*lines, "", "queue\n"]), ".sub", submitter)


def _quoted(word: str) -> str:
    if re.fullmatch(r"[\w@%+=:,./-]+", word):
        return word
    # $$(NAME) is replaced late, when the job is matched, so it has an escape of its own. Any other
    # dollar goes outside the quotes, where no macro's name can follow it.
    parts = [""]
    for piece in re.split(r"(\$\$(?=\()|\$)", word):
        if piece == "$":
            parts.append("")
        else:
            parts[-1] += "$$(DOLLARDOLLAR)" if piece == "$$" else piece
    return "$".join("'" + part.replace("'", "''").replace('"', '""') + "'" for part in parts)
