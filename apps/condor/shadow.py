"""Counts the accepted requests in ShadowLogs, by host."""

import re
from collections import Counter
from collections.abc import Iterator

from pypilot_apps.common.blocks import decode, read_blocks
from pypilot_apps.common.errors import InputError
from pypilot_apps.common.progress import Progress
from pypilot_apps.common.shares import Piece
from pypilot_apps.common.sources import Source
from pypilot_apps.condor.inputs import SIZE_LIMIT, Findings

GLIDE_IN, REGULAR, BARE, NAMELESS = "glide-in", "regular", "bare", "nameless"

# By kind and host pattern.
HostCounts = Counter[tuple[str, str]]

# Small enough to stay in the processor's cache from the read to the search.
BLOCK_BYTES = 1 << 18
_MOST_NAMES = 100_000

# Captures an accepted request's name with the space before it, or from its first @ if a plain slot
# comes before that, which leaves far fewer distinct names. The oldest versions gave no name, or
# not even an address. Any other request is matched too, to the end of its line, so that a reason
# for refusal cannot pass for a message. Starting at a rare letter makes the search faster.
_REQUEST = re.compile(
    rb"quest to run (?<=Request to run )"
    rb"(?:(?:on slot[0-9_]*+(?=@)|on(?= )|a(?= job))(.[^ ]*+)(?: [^ ]*+|)"
    rb" was ACCEPTED[ \t\r]*+\n|.*)"
)
_SIGN_OF_A_SHADOW = re.compile(rb"\) \(\d+(?:>\d+)?\): |\*\* condor_shadow|Request to run ")
_NUMBER = re.compile(r"[0-9]+\.")
_NO_LOG = "this is no HTCondor ShadowLog: no line in it comes from condor_shadow"


def read_logs(
    pieces: list[Piece], progress: Progress | None
) -> Iterator[tuple[HostCounts, dict[Source, Findings]]]:
    hosts: Counter[tuple[str, bytes]] = Counter()
    names: Counter[bytes] = Counter()
    found: dict[Source, Findings] = {}
    for piece in pieces:
        findings = found.setdefault(piece.source, Findings())
        for data in _shadow_text(piece, progress, findings):
            names.update(_REQUEST.findall(data))
            # Every glide-in has a name of its own, so names are not kept for long.
            if len(names) > _MOST_NAMES:
                _move_to_hosts(names, hosts)
    _move_to_hosts(names, hosts)
    counts: HostCounts = Counter()
    for (kind, host), count in hosts.items():
        counts[kind, _NUMBER.sub("#.", decode(host))] += count
    yield counts, found


def _shadow_text(piece: Piece, progress: Progress | None, findings: Findings) -> Iterator[bytes]:
    blocks = read_blocks(piece, progress=progress, block_bytes=BLOCK_BYTES, line_limit=SIZE_LIMIT)
    try:
        for block in blocks:
            # The pattern allows for CRLF, which saves a pass over the text.
            data = block.raw if block.raw.endswith(b"\n") else block.data
            if not findings.recognised and not data.isspace():
                findings.recognised = bool(_SIGN_OF_A_SHADOW.search(data))
                findings.objection = _NO_LOG
            if block.unterminated and not data.rstrip().endswith(b" was ACCEPTED"):
                findings.warnings.append(
                    "the last line is cut off, as in a file still being written, and is skipped"
                )
            yield data
    except InputError as error:
        if findings.recognised or piece.start:
            raise
        findings.objection = error.problem


def _move_to_hosts(names: Counter[bytes], hosts: Counter[tuple[str, bytes]]) -> None:
    del names[b""]
    for name, count in names.items():
        slot, at, host = name.rpartition(b"@")
        if not at:
            host = name[1:]
            kind = NAMELESS if host in (b"", b"job", b"(null)") or host[:1] == b"<" else BARE
        elif b"@glidein_" in slot or slot.startswith(b" glidein_"):
            kind = GLIDE_IN
        else:
            kind = REGULAR
        if kind == NAMELESS or not host:
            kind, host = NAMELESS, b""
        hosts[kind, host] += count
    names.clear()
