"""The pattern in which a team's members meet. It depends only on their number.

In round k, each member swaps a message with the one whose seat differs in bit k. After log P rounds
each has heard, through others, from all. Before round k a member speaks for a run of neighbouring
members, and its partner for the adjoining run, so what is combined on the way keeps its order.

There is a power of two of seats. Each member that is left over is the guest of the one before it:
it hands that host its part before the first round, and is handed the outcome after the last.
"""


class Step:
    def __init__(self, partner: int, bit: int, gives: bool, takes: bool, is_outcome: bool) -> None:
        self.partner = partner
        # The round's bit, or 0 between a guest and its host.
        self.bit = bit
        # Whether this member speaks in the step, and whether its partner does.
        self.gives, self.takes = gives, takes
        # Whether what is given is the outcome for the whole team.
        self.is_outcome = is_outcome


class Butterfly:
    """One member's part in the pattern."""

    def __init__(self, index: int, size: int) -> None:
        self.index = index
        self._seats = 1 << size.bit_length() - 1
        self._guests = size - self._seats
        self.seat = self.seat_of(index)
        self.is_guest = index != self._seated_at(self.seat)
        # A guest's host, or a host's guest.
        self.companion = index ^ 1 if self.seat < self._guests else None
        bits = [] if self.is_guest else [1 << k for k in range(size.bit_length() - 1)]
        self.rounds = [
            Step(self._seated_at(self.seat ^ bit), bit, True, True, False) for bit in bits
        ]
        self.steps = self.rounds
        if self.companion is not None:
            hand_in = Step(self.companion, 0, self.is_guest, not self.is_guest, False)
            hand_out = Step(self.companion, 0, not self.is_guest, self.is_guest, True)
            self.steps = [hand_in, *self.rounds, hand_out]

    def seat_of(self, index: int) -> int:
        return index // 2 if index < 2 * self._guests else index - self._guests

    def _seated_at(self, seat: int) -> int:
        return seat + min(seat, self._guests)

    def leads_to(self, step: Step, index: int) -> bool:
        """Return whether the way from this member to another goes through the step."""
        if step.bit:
            return bool((self.seat ^ self.seat_of(index)) & step.bit)
        return step.gives and (self.is_guest or index == step.partner)
