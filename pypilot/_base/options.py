"""The -pi options, and the keywords of `configure` that they override."""

import os
import sys
from typing import NamedTuple

from pypilot._base.errors import PilotError

_KNOWN = ("-picheck", "-pisvc", "-pilog")
# C Pilot accepts s, m and t and does nothing for them.
_SERVICE_LETTERS = "cdjrsmt"
# Once removed from `sys.argv`, options still hold for every later job of the program.
_from_command_line: list[str] = []


class Options(NamedTuple):
    exact_dtypes: bool = False
    unbuffered: bool = False
    trace: bool = False
    call_log: bool = False
    log_name: str | None = None
    ignored: tuple[str, ...] = ()
    replay: bool = False

    @property
    def recording(self) -> bool:
        return self.trace or self.call_log or self.log_name is not None


def take_options(
    argv: list[str] | None,
    check: int | None = None,
    services: str | None = None,
    log: str | os.PathLike[str] | None = None,
) -> Options:
    """Remove the -pi options from `argv`, or from `sys.argv`, and return what they ask for."""
    fresh = _remove_options(sys.argv if argv is None else argv)
    ours = fresh
    if argv is None:
        ours = _from_command_line[:] = _from_command_line + fresh

    given: dict[str, list[str]] = {name: [] for name in _KNOWN}
    for word in ours:
        name, equals, value = word.partition("=")
        if name in given and not equals:
            raise PilotError(f"{name} needs a value: write {name}=VALUE, with no space.")
        if name in given:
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
        ignored=tuple(word for word in fresh if word.partition("=")[0] not in _KNOWN),
    )


def _remove_options(argv: list[str]) -> list[str]:
    # Words after `--` belong to someone else.
    end = argv.index("--") if "--" in argv else len(argv)
    removed = [word for word in argv[:end] if word.startswith("-pi")]
    argv[:end] = [word for word in argv[:end] if not word.startswith("-pi")]
    return removed
