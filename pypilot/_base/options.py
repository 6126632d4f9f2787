"""The -pi options, and the keywords of `configure` that they override.

A program must not meet them in `sys.argv`, so they are taken out when pypilot is imported.
`pypilot run` takes them out sooner still, and hands them to its ranks in the environment.
"""

import os
import sys
from typing import NamedTuple

from pypilot._base.errors import PilotError

_KNOWN = ("-picheck", "-pisvc", "-pilog")
# C Pilot accepts s, m and t and does nothing for them.
_SERVICE_LETTERS = "cdjrsmt"
VARIABLE = "_PYPILOT_OPTIONS"
_arguments_at_import = sys.argv[1:]
# Once removed from `sys.argv`, options still hold for every later job of the program.
_from_command_line: list[str] = []


class Options(NamedTuple):
    exact_dtypes: bool = False
    unbuffered: bool = False
    trace: bool = False
    call_log: bool = False
    log_name: str | None = None
    replay: bool = False

    @property
    def recording(self) -> bool:
        return self.trace or self.call_log or self.log_name is not None


def claim_options() -> None:
    """Take the options out of `sys.argv`, and keep them, with any from `pypilot run`."""
    if text := os.environ.get(VARIABLE):
        import shlex

        # A replay, and the advice in a report, repeat the command from `sys.orig_argv`.
        end = _end_of_options(sys.orig_argv)
        handed = [word for word in shlex.split(text) if word not in sys.orig_argv[:end]]
        _from_command_line.extend(handed)
        sys.orig_argv[end:end] = handed
    _from_command_line.extend(remove_options(sys.argv))


def arguments_as_typed() -> list[str]:
    """Return `sys.argv[1:]`, with the options that the import of pypilot took out of it."""
    rest = list(_arguments_at_import)
    remove_options(rest)
    return _arguments_at_import if rest == sys.argv[1:] else sys.argv[1:]


def take_options(
    argv: list[str] | None,
    check: int | None = None,
    services: str | None = None,
    log: str | os.PathLike[str] | None = None,
) -> Options:
    """Remove the options from `argv`, and return what they and the command line ask for."""
    claim_options()
    os.environ.pop(VARIABLE, None)  # They are not for the programs that this job starts.
    ours = _from_command_line + remove_options(argv or [])

    given: dict[str, list[str]] = {name: [] for name in _KNOWN}
    for word in ours:
        name, equals, value = word.partition("=")
        if not equals:
            raise PilotError(f"{name} needs a value: write {name}=VALUE, with no space.")
        given[name].append(value)

    level = given["-picheck"][-1] if given["-picheck"] else str(1 if check is None else check)
    if level not in ("0", "1", "2", "3"):
        raise PilotError(f"the check level (-picheck) is {level!r}. Choose 0, 1, 2 or 3.")
    letters = "".join(given["-pisvc"] or [str(services or "")]).lower()
    if unknown := [letter for letter in letters if letter not in _SERVICE_LETTERS]:
        raise PilotError(
            f"there is no service (-pisvc) {unknown[0]!r}. Combine c (call log), "
            "d (no buffering, to expose deadlocks), j (trace) and r (record for replay)."
        )
    log_name = given["-pilog"][-1] if given["-pilog"] else log
    if log_name == "":
        raise PilotError("the log's name (-pilog) is empty. Write -pilog=NAME.")
    return Options(
        exact_dtypes=level == "3",
        unbuffered="d" in letters,
        trace="j" in letters or "r" in letters,
        replay="r" in letters,
        call_log="c" in letters,
        log_name=None if log_name is None else os.fspath(log_name),
    )


def remove_options(argv: list[str]) -> list[str]:
    """Remove pypilot's options from the list, and return them."""
    end = _end_of_options(argv)
    removed = [word for word in argv[:end] if word.partition("=")[0] in _KNOWN]
    argv[:end] = [word for word in argv[:end] if word not in removed]
    return removed


def _end_of_options(argv: list[str]) -> int:
    # Words after `--` belong to someone else.
    return argv.index("--") if "--" in argv else len(argv)
