"""The `pypilot` command."""

import os

from pypilot._base import stderr
from pypilot._base.options import arguments_as_typed


def main(prog_name: str | None = None) -> None:
    # Start-up is most of a short run, so its usual form does without the parser of options.
    match arguments_as_typed():
        case ["run", "-n", size, program, *rest] if size.isdecimal() and program[:1] != "-":
            if int(size):
                _run([program, *rest], int(size))
        case ["run", program, *rest] if program[:1] != "-":
            _run([program, *rest], None)
    from pypilot._cli.group import group

    group(prog_name=prog_name)


def _run(command: list[str], size: int | None) -> None:
    from pypilot._cli.copies import refuse_copies
    from pypilot._launch.attempt import INTERRUPTED
    from pypilot._launch.launcher import LaunchError
    from pypilot._launch.restarts import run_job

    try:
        refuse_copies("run")
        status = run_job(command, size)
    except LaunchError as error:
        stderr.write(f"Error: {error}\n")
        status = error.exit_code
    except KeyboardInterrupt:
        status = INTERRUPTED
    os._exit(status)  # All output has been written, and Python's own ending takes time.
