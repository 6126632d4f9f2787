"""Pairs what the ranks have sent with what they have received, and compares their collectives.

Only what has not been paired yet is kept. A communicator that any member is unsure of, or whose
traffic piles up unpaired, is dropped, and nothing more is said of it.
"""

import math
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pypilot._watch import entries
from pypilot._watch.entries import ENTRY_BYTES, Entry
from pypilot._watch.messages import Update

_MOST_UNPAIRED_BYTES = 1 << 28
_MOST_STREAMS = 1 << 20
_SAMPLE_BYTES = 16 * ENTRY_BYTES


class Disagreement(NamedTuple):
    # What the two disagree on: "call", "root", "operator", "size" or "type".
    matter: str
    members: tuple[int, int]
    sides: tuple[Entry, Entry]
    # The tag, if the first side sends to the second. For a whole collective it is None.
    tag: int | None = None


class Stream:
    __slots__ = ("received", "sent")

    def __init__(self) -> None:
        self.sent, self.received = bytearray(), bytearray()

    @property
    def unreceived(self) -> int:
        return (len(self.sent) - len(self.received)) // ENTRY_BYTES

    @property
    def oldest(self) -> Entry:
        return entries.unpacked(*memoryview(bytes(self.sent[:ENTRY_BYTES])).cast("q"))


class Account:
    """One communicator's traffic. Peers are members' indices."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.ranks: Sequence[int] = ()
        self.member_of: dict[int, int] = {}
        self.users: set[int] = set()
        self.doubters: set[int] = set()
        self.is_dropped = self.is_gate_open = False
        self.disagreement: Disagreement | None = None
        # For each receiver, its streams by sender and tag.
        self.streams: dict[int, dict[tuple[int, int], Stream]] = defaultdict(dict)
        self.begun: dict[int, int] = defaultdict(int)
        # The collectives that not all have begun, as the first to tell of each has made it.
        self._calls: deque[tuple[int, int, bytes]] = deque()
        self._most_begun = self._unpaired = self._stream_count = 0

    @property
    def is_sure(self) -> bool:
        return not (self.is_dropped or self.doubters) and len(self.member_of) == len(self.ranks)

    def drop(self) -> None:
        self.is_dropped, self.disagreement = True, None
        self.streams.clear()
        self._calls.clear()

    def add(self, member: int, key: int, log: bytes) -> None:
        self._unpaired += len(log)
        if key == entries.COLLECTIVES_KEY:
            self._add_collectives(member, log)
        else:
            self._add_messages(member, key, log)
        if self._unpaired > _MOST_UNPAIRED_BYTES or self._stream_count > _MOST_STREAMS:
            self.drop()

    def _add_messages(self, member: int, key: int, log: bytes) -> None:
        tag, rest = divmod(key, 1 << entries.TAG_SHIFT)
        peer, is_incoming = rest >> entries.PEER_SHIFT, rest & entries.INCOMING
        sender, receiver = (peer, member) if is_incoming else (member, peer)
        streams = self.streams[receiver]
        if (stream := streams.get((sender, tag))) is None:
            stream = streams[sender, tag] = Stream()
            self._stream_count += 1
        (stream.received if is_incoming else stream.sent).extend(log)
        if paired := min(len(stream.sent), len(stream.received)):
            self._compare((sender, receiver), stream.sent[:paired], stream.received[:paired], tag)
            del stream.sent[:paired], stream.received[:paired]
            self._unpaired -= 2 * paired
            if not stream.sent and not stream.received:
                del streams[sender, tag]
                self._stream_count -= 1

    def _add_collectives(self, member: int, log: bytes) -> None:
        start = self.begun[member] * ENTRY_BYTES
        stop = start + len(log)
        for begins, other, known in self._calls:
            low, high = max(start, begins), min(stop, begins + len(known))
            if low < high:
                theirs, ours = known[low - begins : high - begins], log[low - start : high - start]
                self._compare((other, member), theirs, ours, None)
        fresh = log[self._most_begun - start :]
        self._unpaired -= len(log) - len(fresh)
        if fresh:
            self._calls.append((self._most_begun, member, fresh))
            self._most_begun = stop
        self.begun[member] = stop // ENTRY_BYTES

    def forget_common_calls(self) -> None:
        if self._calls and len(self.begun) == len(self.ranks):
            common = min(self.begun.values()) * ENTRY_BYTES
            while self._calls and self._calls[0][0] + len(self._calls[0][2]) <= common:
                self._unpaired -= len(self._calls.popleft()[2])

    def _compare(
        self,
        members: tuple[int, int],
        ours: bytes | bytearray,
        theirs: bytes | bytearray,
        tag: int | None,
    ) -> None:
        if self.disagreement is None:
            for word, size, other_word, other_size in _distinct_pairs(ours, theirs):
                sides = entries.unpacked(word, size), entries.unpacked(other_word, other_size)
                if matter := _difference(*sides, is_collective=tag is None):
                    self.disagreement = Disagreement(matter, members, sides, tag)
                    return


class Ledger:
    def __init__(self) -> None:
        self.accounts: dict[int, Account] = {}
        self.places: dict[int, list[str]] = defaultdict(list)

    def enter(self, rank: int, update: Update) -> None:
        self.places[rank] += update.places
        for number, name, member, ranks in update.declared:
            account = self.accounts.get(number) or self.accounts.setdefault(number, Account(name))
            account.ranks = ranks or account.ranks
            account.member_of[rank] = member
            account.users.add(rank)
        for number, doubt in update.doubts:
            account = self.accounts[number]
            (account.doubters.add if doubt else account.doubters.discard)(rank)
            if doubt == entries.UNSURE:
                account.drop()
        for number, key, log in update.logs:
            if not (account := self.accounts[number]).is_dropped:
                account.add(account.member_of[rank], key, log)
        for number in update.freed:
            account = self.accounts[number]
            account.users.discard(rank)
            has_all = len(account.member_of) == len(account.ranks)
            if not account.users and (account.is_dropped or (has_all and not account.disagreement)):
                del self.accounts[number]

    def disagreements(self) -> Iterator[tuple[Account, Disagreement]]:
        for account in self.accounts.values():
            account.forget_common_calls()
            if account.disagreement and account.is_sure:
                yield account, account.disagreement


def _distinct_pairs(
    ours: bytes | bytearray, theirs: bytes | bytearray
) -> dict[tuple[int, ...], None]:
    """Return the pairs of entries, each once, in order. Most programs repeat themselves."""
    length = math.lcm(_period(ours), _period(theirs))
    first, second = memoryview(ours[:length]).cast("q"), memoryview(theirs[:length]).cast("q")
    return dict.fromkeys(zip(first[::2], first[1::2], second[::2], second[1::2], strict=True))


def _period(log: bytes | bytearray) -> int:
    shift = log.find(log[:_SAMPLE_BYTES], ENTRY_BYTES)
    repeats = shift > 0 and shift % ENTRY_BYTES == 0 and log.startswith(memoryview(log)[shift:])
    return shift if repeats else len(log)


def _difference(first: Entry, second: Entry, is_collective: bool) -> str:
    if is_collective:
        names = {entries.SYNONYMS.get(side.call, side.call) for side in (first, second)}
        if len(names) > 1:
            return "call"
        if first.root != second.root:
            return "root"
        if first.operator and second.operator and first.operator != second.operator:
            return "operator"
    if first.type and second.type and first.type != second.type:
        return "type"
    return "size" if first.size != second.size and min(first.size, second.size) >= 0 else ""
