"""Names a value whose copying slows the farm."""

import time
from collections.abc import Callable

_WORTH_ADVICE_SECONDS = 1.0
_WORTH_ADVICE_SHARE = 0.1
_LEAST_REPEATS = 5


class Stopwatch:
    """Notices a value on which the farm spends much of its time, again and again."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self._accounts: dict[str, tuple[float, float, int]] = {}

    def charge(self, what: str, began: float, advice: str = "") -> None:
        """Add the time since `began`, a reading of `time.perf_counter`."""
        now = time.perf_counter()
        first, spent, repeats = self._accounts.get(what, (began, 0.0, 0))
        spent += now - began
        worth = max(_WORTH_ADVICE_SECONDS, _WORTH_ADVICE_SHARE * (now - first))
        if spent > worth and repeats >= _LEAST_REPEATS:
            advice = advice or "Give large data to `farm.share` once, and pass its handle."
            self._tell(f"much of the farm's time goes into copying or comparing {what}. {advice}")
            spent = -float("inf")
        self._accounts[what] = first, spent, repeats + 1
