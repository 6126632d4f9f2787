"""Divides a team into new ones.

The new teams share one number, which is higher than any that a member has had. No rank is in two of
them, so that is enough to tell their envelopes apart. Numbers are never used again.
"""

from collections.abc import Sequence
from typing import Any

from pypilot._base.errors import PilotError
from pypilot._protocol.envelopes import AHEAD
from pypilot._protocol.team.member import Member
from pypilot._protocol.team.moves import allgather
from pypilot._protocol.team.signature import Signature


def split(member: Member, signature: Signature, color: Any, key: Any) -> tuple[int, Sequence[int]]:
    """Return the number and the ranks of the caller's new team."""
    node = member.node
    while node.releases:
        node.releases.pop()()
    choices = allgather(member, signature, (node.next_team, color, key))
    number = max([choice[0] for choice in choices])
    if number == AHEAD:
        raise PilotError("a job can split its teams 2**32 times. Keep a team, and use it again.")
    node.next_team = number + 1
    order = sorted([(it[2], index) for index, it in enumerate(choices) if it[1] == color])
    return number, compact([member.ranks[index] for _, index in order])


def compact(ranks: list[int]) -> Sequence[int]:
    """A range takes no room, here or in the snapshots that waiting members send one another."""
    step = ranks[1] - ranks[0] if len(ranks) > 1 else 1
    run = range(ranks[0], ranks[0] + step * len(ranks), step)
    return run if ranks == list(run) else tuple(ranks)
