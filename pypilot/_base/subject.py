"""What a call is made on, and the words for it."""

from typing import NamedTuple, Protocol

# The other kinds are those of bundles.
CHANNEL, QUEUE, TEAM, COMMUNICATOR = "channel", "queue", "team", "communicator"
# These have members, who make calls together and send to one another by index.
TEAM_KINDS = (TEAM, COMMUNICATOR)


class Subject(NamedTuple):
    """It is plain data, so that one rank can tell another."""

    kind: str
    name: str
    # The names of a channel's writer and reader.
    ends: tuple[str, str] | None = None

    def __str__(self) -> str:
        text = f"{self.kind} {self.name!r}"
        return f"{text} ({self.ends[0]} -> {self.ends[1]})" if self.ends else text

    @property
    def is_team(self) -> bool:
        return self.kind in TEAM_KINDS

    @property
    def is_bundle(self) -> bool:
        return self.kind not in (CHANNEL, QUEUE, *TEAM_KINDS)


class Spec(Protocol):
    """The declaration of a channel, bundle, queue or team, which a program may still rename."""

    def as_subject(self) -> Subject: ...
