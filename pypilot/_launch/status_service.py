"""The thread that answers `pypilot status` and `stop`, so that they never hold up the job."""

import contextlib
import socket
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from pypilot._launch.job_folder import JobFolder
from pypilot._launch.rank_states import RankStates

if TYPE_CHECKING:
    from pypilot._launch.survey import Survey

# A file server may hang, and the job must end all the same.
_PATIENCE = 1.0


class StatusService:
    def __init__(
        self,
        command: Sequence[str],
        size: int,
        states: RankStates,
        links: Mapping[int, socket.socket],
        say: Callable[[str], None],
    ) -> None:
        self._command, self._size, self._states = command, size, states
        self._links, self._say = links, say
        self._survey: Survey | None = None
        self._has_shown = threading.Event()
        self._orders, self._inlet = socket.socketpair()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def note_interrupt(self) -> None:
        """Show the stack of each rank that cannot take part in the report on Ctrl-C."""
        if self._links:
            with contextlib.suppress(OSError):
                self._inlet.send(b"I")
            self._has_shown.wait(_PATIENCE)

    def close(self) -> None:
        self._inlet.close()
        self._thread.join(_PATIENCE)

    def _serve(self) -> None:
        with self._orders, contextlib.ExitStack() as undo:
            folder = None
            with contextlib.suppress(OSError):  # Without a home the job runs, but cannot be found.
                folder = JobFolder(self._command, self._size)
                undo.callback(folder.close)
            while True:
                if folder:
                    folder.serve(self._answer, self._stop, self._orders)
                if not self._orders.recv(1):
                    return
                self._show_c_calls()
                self._has_shown.set()

    def _surveyor(self) -> "Survey":
        from pypilot._launch.survey import Survey

        self._survey = self._survey or Survey(self._size, self._states, self._links)
        return self._survey

    def _answer(self) -> object:
        hosts = [self._states.of(rank).host for rank in range(self._size)]
        survey = self._surveyor()
        return {"reports": survey.take(), "hosts": hosts, "tasks": survey.tasks()}

    def _stop(self, task: str) -> object:
        survey = self._surveyor()
        return {"stopped": survey.stop(task), "tasks": survey.tasks()}

    def _show_c_calls(self) -> None:
        from pypilot._launch.survey import IN_C_CALL
        from pypilot._runtime.picture import COMPUTING, picture

        held = [report for report in self._surveyor().take() if report.note == IN_C_CALL]
        if held:
            lines = picture([one._replace(rank=n) for n, one in enumerate(held)], [COMPUTING])
            self._say("\n".join(["at Ctrl-C, these could not answer for themselves:", *lines]))
