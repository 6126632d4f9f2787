"""Turns the records of `steward monitor` into attempts, and finds those of a plan's tasks."""

import itertools
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pypilot.journal import Attempt

from ..plan import Plan

_FORMAT = 1
_ENDINGS: dict[float, str] = {0: "done", 85: "checkpointed"}
_RESOURCES = (
    *("user_seconds", "system_seconds", "peak_virtual_bytes"),
    *("read_bytes", "written_bytes", "read_calls", "write_calls"),
)
_INTERPRETER = re.compile(r"(python|pypy|perl|ruby|node|julia|Rscript|(ba|da|k|z|t?c)?sh)[\d.]*")
_INLINE_CODE = re.compile(r"-[a-z]*c|-[eE]")


def is_record(document: object) -> bool:
    return isinstance(document, dict) and "command" in document and "workflow" not in document


def as_attempt(record: dict[str, Any]) -> Attempt:
    """Raises `ValueError` for a record that steward cannot have written."""
    if record.get("format") != _FORMAT:
        raise ValueError(
            f"this record has format {record.get('format')!r}, and this release reads {_FORMAT}"
        )
    command, status = record["command"], record.get("status")
    if not (isinstance(command, list) and command and all(isinstance(w, str) for w in command)):
        raise ValueError("the record's command must be a list of words")
    if not isinstance(status, int | float):
        raise ValueError(f"the record's status must be a number, not {status!r}")
    if (wall_seconds := _amount(record, "wall_seconds")) is None:
        raise ValueError("the record has no wall_seconds")
    ending = _ENDINGS.get(status, "failed")
    memory = _amount(record, "peak_memory_bytes")
    return Attempt(
        key=str(record.get("job") or json.dumps(command)),
        name=program_of(command),
        outcome=str(record.get("limit") or ending),
        host=str(record.get("host") or ""),
        started=_amount(record, "started"),
        wall_seconds=wall_seconds,
        cpu_seconds=_amount(record, "cpu_seconds"),
        peak_memory_bytes=None if memory is None else round(memory),
        extra={name: _amount(record, name) for name in _RESOURCES} | {"command": _call(command)},
    )


def in_order(attempts: Iterable[Attempt]) -> list[Attempt]:
    """Sort by start. A record that was collected twice counts once."""
    distinct = {repr(attempt): attempt for attempt in attempts}
    return sorted(distinct.values(), key=lambda attempt: attempt.started or 0)


def program_of(command: Sequence[str]) -> str:
    """The file name of the program or, if that is an interpreter, of its script."""
    program, *arguments = _call(command)
    if _INTERPRETER.fullmatch(program):
        options = list(itertools.takewhile(lambda word: word.startswith("-"), arguments))
        if len(options) < len(arguments) and not any(map(_INLINE_CODE.fullmatch, options)):
            program = os.path.basename(arguments[len(options)])
    return program.encode(errors="backslashreplace").decode() or "unnamed"


def named_as_in(plan: Plan, attempts: Sequence[Attempt]) -> Iterator[Attempt]:
    """Yield each attempt under the name of every `[[task]]` that it tells of.

    That is the one which runs its program. Of several, it is the one with its very command, or
    else those for whose commands there is no record.
    """
    calls = {attempt.extra["command"] for attempt in attempts}
    by_program: dict[str, set[str]] = defaultdict(set)
    by_call: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for task in map(plan.task, range(len(plan))):
        by_program[program_of(task.command)].add(task.name)
        if (call := _call(task.command)) in calls:
            by_call[call].add(task.name)
    all_names, recorded = set().union(*by_program.values()), set().union(*by_call.values())
    for attempt in attempts:
        names = by_program.get(attempt.name) or all_names & {attempt.name}
        if len(names) > 1:
            names = by_call.get(attempt.extra["command"]) or names - recorded
        yield from (attempt._replace(name=name, key=f"{name} {attempt.key}") for name in names)


def _call(command: Sequence[str]) -> tuple[str, ...]:
    # HTCondor runs a program from a new folder each time.
    return os.path.basename(command[0]), *command[1:]


def _amount(record: dict[str, Any], key: str) -> float | None:
    value = record.get(key)
    if value is not None and not (type(value) in (int, float) and 0 <= value < 2**64):
        raise ValueError(f"the record's {key} must be a number from 0 to 2^64, not {value!r}")
    return value
