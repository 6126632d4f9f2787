"""Lays a farm's tasks out as rows, with a column for each argument."""

import dataclasses
import functools
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pypilot._journal.stand_ins import StandIn, load

_DEEPEST_COLUMN = 8
_OWN_COLUMNS = ("function", "state", "seconds", "result", "error")
_COLUMNS = "t.key, name, state, input, result, seconds, signature, arguments"


def rows(journal: Any, all_runs: bool) -> Iterator[dict[str, Any]]:
    reader = _Reader(journal)
    for key, name, state, text, result, seconds, signature, arguments in reader.tasks(all_runs):
        classes = reader.classes(key.split("/")[1]) if signature else {}
        if seconds is None or state == "failed":
            seconds, error = reader.last_attempts.get(key, (seconds, ""))
        row = {"function": name, "state": state, "seconds": seconds}
        # Version 1 kept the arguments as text alone.
        given = reader.arguments(signature, arguments, classes) if signature else {"input": text}
        for parameter, value in given.items():
            column = f"argument.{parameter}" if parameter in _OWN_COLUMNS else parameter
            row.update(_columns(column, value))
        if state == "failed":
            row["error"] = error
        elif result is not None:
            row.update(_columns("result", load(result, classes)))
        yield row


class _Reader:
    def __init__(self, journal: Any) -> None:
        self._journal = journal
        self.classes = functools.lru_cache(maxsize=64)(self._classes)
        self._record = functools.lru_cache(maxsize=64)(self._read_record)

    @functools.cached_property
    def last_attempts(self) -> dict[str, tuple[float | None, str]]:
        return {one.key: (one.wall_seconds, one.error) for one in self._journal.attempts()}

    def tasks(self, all_runs: bool) -> Iterator[Sequence[Any]]:
        journal = self._journal
        if journal._version() < 2:
            yield from journal._scan("tasks", "key, name, state, input, result, NULL, NULL, NULL")
        elif all_runs or not journal._query("SELECT 1 FROM latest LIMIT 1"):
            yield from journal._scan("tasks", _COLUMNS.removeprefix("t."))
        else:
            query = f"SELECT position, {_COLUMNS} FROM latest l CROSS JOIN tasks t ON t.key = l.key"
            last, seen = 0, set()
            while page := journal._query(
                f"{query} WHERE position > ? ORDER BY 1 LIMIT 500", [last]
            ):
                for last, *row in page:  # noqa: B007
                    if row[0] not in seen:
                        seen.add(row[0])
                        yield row

    def arguments(self, signature: str, data: bytes, classes: Any) -> dict[str, Any]:
        """Name a call's arguments, and those that a partial function has fixed."""
        found = json.loads(self._record(signature))
        fixed, fixed_keywords = self._call(found["fixed"], classes)
        call = load(data, classes)
        if not isinstance(call, tuple | list):
            return {"input": call}
        args, keywords = self._call(call, classes) if type(call) is list else call
        args, names = [*fixed, *args], found["parameters"]
        rest = (f"{found['rest']}.{number}" for number in range(len(args)))
        return dict(zip([*names, *rest], args, strict=False)) | fixed_keywords | (keywords or {})

    def _call(self, parts: Any, classes: Any) -> tuple[list[Any], dict[str, Any]]:
        def value(part: bytes | str) -> Any:
            return load(part if isinstance(part, bytes) else self._record(part), classes)

        return list(map(value, parts[0])), {name: value(part) for name, part in parts[1].items()}

    def _read_record(self, name: str) -> Any:
        return self._journal._query("SELECT value FROM records WHERE id = ?", [name])[0][0]

    def _classes(self, basis: str) -> Any:
        query = "SELECT parts FROM bases WHERE number = ?"
        return json.loads(self._journal._query(query, [int(basis, 16)])[0][0])["classes"]


def _columns(name: str, value: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    fields: Any = None
    if isinstance(value, StandIn):
        fields = value.fields
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {f.name: getattr(value, f.name, None) for f in dataclasses.fields(value)}
    elif isinstance(value, Mapping):
        fields = value
    # Keys such as 1 and "1" would share a column.
    if not fields or depth >= _DEEPEST_COLUMN or len(set(map(str, fields))) < len(fields):
        yield name, value
        return
    for key, inner in fields.items():
        yield from _columns(f"{name}.{key}", inner, depth + 1)
