"""Lets the members of a communicator go on, once all wait at its gate. See `rank/gate.py`.

A gate also opens if the hub cannot tell whether the others will come, and then it stays open.
"""

from collections.abc import Callable, Set

from pypilot._watch.hub.ledger import Ledger

# A rank that has just started or is just leaving is unaccounted for, but not for this long.
_PATIENCE = 1.0


class Gates:
    def __init__(self, ledger: Ledger, let_pass: Callable[[int, int], None]) -> None:
        """`let_pass` takes a rank and a communicator's number."""
        self._accounts, self._let_pass = ledger.accounts, let_pass
        self._waiting: dict[int, list[int]] = {}
        self._unsure_since: dict[int, float] = {}

    def arrive(self, rank: int, number: int, size: int) -> None:
        waiting, account = self._waiting.setdefault(number, []), self._accounts.get(number)
        waiting.append(rank)
        if len(waiting) == size or account is None or account.is_gate_open:
            self._open(number)

    def review(self, now: float, known_ranks: Set[int]) -> None:
        for number in list(self._waiting):
            account = self._accounts.get(number)
            if account is None or account.is_dropped or account.doubters:
                self._open(number)
            elif account.is_sure and known_ranks >= set(account.ranks):
                self._unsure_since.pop(number, None)
            elif now > self._unsure_since.setdefault(number, now) + _PATIENCE:
                self._open(number)

    def _open(self, number: int) -> None:
        self._unsure_since.pop(number, None)
        if account := self._accounts.get(number):
            account.is_gate_open = True
        for rank in self._waiting.pop(number):
            self._let_pass(rank, number)
