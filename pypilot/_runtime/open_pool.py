"""How `pypilot status` and `pypilot stop` reach this process's pool, which is in a higher layer."""

from typing import Any, Protocol


class OpenPool(Protocol):
    """The status thread makes these calls, at any moment."""

    def snapshot(self) -> dict[str, Any]: ...

    def stop_named(self, name: str) -> bool: ...


current: OpenPool | None = None
