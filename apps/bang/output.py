"""Prints results as `$` lines while they come, or as one JSON object at the end."""

import os
from typing import Any, Protocol

import click

from pypilot_apps.common import text

from .queries import QUERIES, Answer


def tell(message: str) -> None:
    text.tell("bang", message)


class Output(Protocol):
    def loaded(self, records: int, collisions: int, seconds: float) -> None: ...

    def answered(self, number: int, answer: Answer, seconds: float) -> None: ...

    def finished(self, seconds: float) -> None: ...


class Lines:
    def __init__(self, processes: int) -> None:
        self._processes = processes

    def loaded(self, records: int, collisions: int, seconds: float) -> None:
        click.echo(f"{records} records, {collisions} collisions")
        self._time(0, seconds)

    def answered(self, number: int, answer: Answer, seconds: float) -> None:
        for fields in answer.lines:
            click.echo(",".join(map(str, [f"$Q{number}", *fields])))
        self._time(number, seconds)

    def finished(self, seconds: float) -> None:
        self._time(9, seconds)

    def _time(self, number: int, seconds: float) -> None:
        # `pypilot scale` asks for more decimals, since it divides one time by another.
        asked = os.environ.get("PYPILOT_TIME_DECIMALS", "")
        decimals = int(asked) if asked.isdecimal() else 1
        click.echo(f"$T{number},{self._processes},{seconds:.{decimals}f}")


class Json:
    def __init__(self, processes: int) -> None:
        self._result: dict[str, Any] = {"processes": processes}
        self._seconds: dict[str, float] = {}

    def loaded(self, records: int, collisions: int, seconds: float) -> None:
        self._result |= {"records": records, "collisions": collisions}
        self._seconds["T0"] = seconds

    def answered(self, number: int, answer: Answer, seconds: float) -> None:
        self._result[QUERIES[number].name] = answer.named

    def finished(self, seconds: float) -> None:
        import json

        click.echo(json.dumps(self._result | {"seconds": self._seconds | {"T9": seconds}}))
