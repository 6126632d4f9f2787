"""Works out, from the ledger, what each part of a blocked call still lacks.

MPI may return from a standard send or a rooted collective early, or may not. So a need is either
certain, or only possible: then all that is known is that the whole call has not returned. A part
whose other side has been made may be on its way, and has no need.
"""

import functools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from pypilot._deadlock.analysis import BEGUN, SENT, TAKEN
from pypilot._watch import entries
from pypilot._watch.entries import ANY
from pypilot._watch.hub.ledger import Account, Ledger
from pypilot._watch.messages import Part, Update

# No MPI holds back a standard send of this size for its receiver. It may wait for a connection.
_ALWAYS_BUFFERED = 256
_NEED_ALL = {"barrier", "allgather", "allreduce", "alltoall", "split", "split_type"}


class Lack(NamedTuple):
    ranks: Sequence[int]
    any_suffices: bool
    is_certain: bool
    action: int


class Needs:
    """It holds for one moment of the ledger."""

    def __init__(self, ledger: Ledger, states: Mapping[int, Update]) -> None:
        self._ledger, self._states = ledger, states
        self._unmatched = functools.cache(self._find_unmatched)
        self._absent = functools.cache(self._find_absent)
        self._open = functools.cache(self._count_open)

    def of(self, rank: int, part: Part) -> Lack | None:
        account = self._ledger.accounts.get(part.communicator)
        if account is None or not account.is_sure:
            return None
        if part.role == entries.COLLECTIVE:
            return self._of_collective(account, account.member_of[rank], part)
        if part.role in (entries.RECEIVE, entries.PROBE):
            if part.position not in self._unmatched(account, rank, part.communicator):
                return None
            senders = account.ranks if part.peer == ANY else (account.ranks[part.peer],)
            return Lack(senders, part.peer == ANY, True, SENT)
        return self._of_send(account, rank, part)

    def unreceived(self, rank: int, part: Part) -> str:
        """Describe a message that has come for a rank, but that its receive does not take."""
        own = self._ledger.accounts[part.communicator]
        for account in dict.fromkeys([own, *self._ledger.accounts.values()]):
            if account.is_sure and rank in account.member_of:
                for (sender, tag), stream in account.streams[account.member_of[rank]].items():
                    is_taken = self._takers(rank, account, sender, tag) > 0
                    if tag != entries.SHARES_TAG and stream.unreceived > 0 and not is_taken:
                        where = "" if account is own else f" on communicator {account.name!r}"
                        place = self._ledger.places[account.ranks[sender]][stream.oldest.site]
                        return (
                            f"a message with source={sender}, tag={tag} is there{where}, "
                            f"sent at {place}"
                        )
        return ""

    def _of_send(self, account: Account, rank: int, part: Part) -> Lack | None:
        member, receiver = account.member_of[rank], account.ranks[part.peer]
        stream = account.streams[part.peer].get((member, part.tag))
        ahead = stream.unreceived - part.position if stream else 0
        is_certain = part.role == entries.SYNCHRONOUS_SEND
        is_buffered = 0 <= part.size <= _ALWAYS_BUFFERED and receiver != rank
        if (is_buffered or "bsend" in part.call.lower()) and not is_certain:
            return None
        if ahead <= self._takers(receiver, account, member, part.tag):
            return None
        return Lack((receiver,), False, is_certain, TAKEN)

    def _takers(self, rank: int, account: Account, sender: int, tag: int) -> int:
        """Return how many of a rank's open receives could take a message."""
        posted = self._open(rank)
        return sum(
            posted[account, source, label] for source in (sender, ANY) for label in (tag, ANY)
        )

    def _count_open(self, rank: int) -> Counter[tuple[Account | None, int, int]]:
        receives = self._states[rank].receives if rank in self._states else ()
        accounts = self._ledger.accounts
        return Counter((accounts.get(part.communicator), part.peer, part.tag) for part in receives)

    def _find_unmatched(self, account: Account, rank: int, number: int) -> set[int]:
        """Return the places of the receives that no message so far can match.

        They take the messages in their order. Once one has had a choice, it is known only that
        those of one pattern cannot take more than there is.
        """
        streams = account.streams[account.member_of[rank]]
        left = {key: s.unreceived for key, s in streams.items() if key[1] != entries.SHARES_TAG}
        claimed: Counter[tuple[int, int]] = Counter()
        unmatched = set()
        for part in self._states[rank].receives:
            if part.communicator != number:
                continue
            pattern = part.peer, part.tag
            candidates = [key for key in _matching(pattern, left) if left[key]]
            if any(left[key] < 0 for key in candidates):
                continue  # More was received than is known to have been sent.
            if sum(left[key] for key in candidates) <= claimed[pattern]:
                unmatched.add(part.position)
            elif len(candidates) == 1 and not claimed:
                left[candidates[0]] -= 1
            else:
                claimed[pattern] += 1
        return unmatched

    def _of_collective(self, account: Account, member: int, part: Part) -> Lack | None:
        absent = self._absent(account, part.position, _identity(part))
        if not absent:
            return None
        family, root = entries.family(part.call), account.ranks[part.peer]
        has_data = part.size != 0
        if family in _NEED_ALL or (family in ("gather", "reduce") and member == part.peer):
            return Lack(absent, not has_data, has_data, BEGUN)
        if family in ("bcast", "scatter") and has_data and root in absent:
            return Lack((root,), False, True, BEGUN)
        return Lack(absent, True, False, BEGUN)

    def _find_absent(self, account: Account, number: int, identity: object) -> tuple[int, ...]:
        def makes_another(rank: int) -> bool:
            blocked = self._states[rank].blocked if rank in self._states else None
            return any(
                part is not None
                and part.role == entries.COLLECTIVE
                and self._ledger.accounts.get(part.communicator) is account
                and part.position == number
                and _identity(part) != identity
                for part in (blocked.parts if blocked else ())
            )

        return tuple(
            rank
            for member, rank in enumerate(account.ranks)
            if account.begun.get(member, 0) < number or makes_another(rank)
        )


def _identity(collective: Part) -> tuple[str, int]:
    return entries.SYNONYMS.get(collective.call, collective.call), collective.peer


def _matching(
    pattern: tuple[int, int], streams: Mapping[tuple[int, int], int]
) -> Iterable[tuple[int, int]]:
    source, tag = pattern
    if ANY not in pattern:
        return [pattern] * (pattern in streams)
    return [key for key in streams if source in (key[0], ANY) and tag in (key[1], ANY)]
