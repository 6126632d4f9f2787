"""Carries variables from a notebook to the ranks of a `%%pilot` cell, and back from MAIN.

They travel in two files beside the cell's script, which every host sees.
"""

import io
import os
import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cloudpickle

from pypilot._job import modes
from pypilot._runtime.failure import is_success
from pypilot._transport.environment import launched_rank

_INPUTS = "inputs.pickle"
_OUTPUTS = "outputs.pickle"


class _InputPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes each of the notebook's own classes that it sends."""

    def __init__(self, file: io.BufferedWriter) -> None:
        super().__init__(file)
        self.classes: list[type] = []

    def reducer_override(self, thing: object) -> Any:
        if isinstance(thing, type) and thing.__module__ == "__main__":
            self.classes.append(thing)
        return super().reducer_override(thing)


class _OutputPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Names the notebook's classes by number, since a copy would overwrite their methods there."""

    def __init__(self, file: io.BytesIO, classes: Sequence[type]) -> None:
        super().__init__(file)
        self._numbers = {id(kind): number for number, kind in enumerate(classes)}

    def persistent_id(self, thing: object) -> int | None:
        return self._numbers.get(id(thing))


class _OutputUnpickler(pickle.Unpickler):
    def __init__(self, data: bytes, classes: Sequence[type]) -> None:
        super().__init__(io.BytesIO(data))
        self._classes = classes

    def persistent_load(self, number: int) -> type:
        return self._classes[number]


class NotebookSide:
    """Sends the inputs at once. Raises `ValueError` for one that cannot be sent."""

    def __init__(self, folder: Path, inputs: Mapping[str, object], wanted: Sequence[str]) -> None:
        self._folder = folder
        self._wanted = wanted
        self._answers: dict[str, bytes | str] = {}
        with (folder / _INPUTS).open("wb") as file:
            # One pickler, so that variables which share an object still do.
            pickler = _InputPickler(file)
            pickler.dump((list(inputs), wanted))
            for name, value in inputs.items():
                try:
                    pickler.dump(value)
                except Exception as error:
                    raise ValueError(f"-piin={name} cannot be sent: {error}") from None
            self._classes = list(pickler.classes)
            pickler.dump(self._classes)

    def receive(self) -> None:
        """Take what a run left, in place of what any run before it did."""
        path = self._folder / _OUTPUTS
        try:
            self._answers = pickle.loads(path.read_bytes())
            path.unlink()
        except FileNotFoundError:
            self._answers = dict.fromkeys(self._wanted, "MAIN did not reach the end of the cell")

    def collect(self, variables: dict[str, object]) -> list[str]:
        """Set each wanted variable that came back, and return why the others did not."""
        problems = []
        for name, answer in self._answers.items():
            if isinstance(answer, bytes):
                try:
                    variables[name] = _OutputUnpickler(answer, self._classes).load()
                    continue
                except Exception as error:
                    answer = f"it cannot be unpickled: {error}"
            problems.append(f"-piout={name} was not set, since {answer}.")
        return problems


class RankSide:
    """Surrounds the cell's code, whose globals are `variables`."""

    def __init__(self, variables: dict[str, Any]) -> None:
        self._variables = variables
        self._folder = Path(variables["__file__"]).parent
        # Only a simulated worker has a mode so early.
        is_worker = launched_rank(os.environ) or modes.chosen()
        # A process that the cell forks may reach the cell's end too.
        self._main_pid = None if is_worker else os.getpid()

    def __enter__(self) -> None:
        with (self._folder / _INPUTS).open("rb") as file:
            unpickler = pickle.Unpickler(file)
            names, self._wanted = unpickler.load()
            inputs = {name: unpickler.load() for name in names}
            self._classes = unpickler.load()
        # Plain pickle, which channels use, finds an instance's class by its name.
        self._variables.update({kind.__name__: kind for kind in self._classes}, **inputs)

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        ended_well = error is None or (isinstance(error, SystemExit) and is_success(error.code))
        if ended_well and self._wanted and os.getpid() == self._main_pid:
            answers = {name: self._answer(name) for name in self._wanted}
            (self._folder / _OUTPUTS).write_bytes(pickle.dumps(answers))

    def _answer(self, name: str) -> bytes | str:
        if name not in self._variables:
            return "MAIN has no global of that name"
        file = io.BytesIO()
        try:
            _OutputPickler(file, self._classes).dump(self._variables[name])
        except Exception as error:
            return f"it cannot be pickled: {error}"
        return file.getvalue()
