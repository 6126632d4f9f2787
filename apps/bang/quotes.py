"""Makes blocks that end between records, and takes out the quotes that change nothing."""

import re
from collections.abc import Iterable, Iterator

from pypilot_apps.common.blocks import Block

# Beyond this, a quote is taken to be left open, and the parser says so.
_LONGEST_RECORD = 1 << 22


def whole_records(blocks: Iterable[Block], delimiter: str) -> Iterator[Block]:
    """Where a block ends inside a quoted cell, move that cell's record on to the next block."""
    escaped = re.escape(delimiter.encode())
    unclosed = None
    for block in blocks:
        whole = _without_idle_quotes(_joined(unclosed, block), escaped)
        rest = 0 if whole.unterminated else _length_of_unclosed_record(whole.raw, escaped)
        if not 0 < rest < _LONGEST_RECORD:
            yield whole
            unclosed = None
        elif rest < len(block.raw):
            # An unclosed quote is not idle, so `whole` still ends with the block's own bytes.
            closed, following = block.cut_at(len(block.raw) - rest)
            yield _joined(unclosed, closed)
            unclosed = following
        else:
            unclosed = whole
    if unclosed:
        yield unclosed


def _without_idle_quotes(block: Block, escaped_delimiter: bytes) -> Block:
    """Drop the quotes if all they do is wrap plain cells, as R's do."""
    if b'"' not in block.raw:
        return block
    marks = escaped_delimiter + rb"\r\n"
    cell = rb'(?<![^%b])"[^"%b]*+"(?![^%b])' % (marks, marks, marks)
    if not re.fullmatch(rb'(?:[^"]*+%b)*+[^"]*+' % cell, block.raw):
        return block
    return block.with_raw(block.raw.translate(None, b'"'))


def _length_of_unclosed_record(text: bytes, escaped_delimiter: bytes) -> int:
    """As in `csv`, a quote opens only at a cell's start. Elsewhere it is an inch mark, say."""
    if b'"' not in text:
        return 0
    cell = rb'(?: *+"(?:[^"]*+"")*+[^"]*+"|(?! *+"))[^%b\r\n]*+' % escaped_delimiter
    record = rb"(?:\xef\xbb\xbf)?+%b(?:[%b]%b)*+" % (cell, escaped_delimiter, cell)
    closed = re.match(rb'(?:[^"\r\n]*+[\r\n]|%b[\r\n])*+' % record, text)
    assert closed
    return len(text) - closed.end()


def _joined(first: Block | None, second: Block) -> Block:
    if first is None:
        return second
    return first.with_raw(first.raw + second.raw)
