"""Sorts the parser's rows into records, rows to pass over, and faults."""

from pypilot_apps.common.errors import InputError

from .fields import canonical, column_named
from .layout import Layout, Row, is_header, neither, without_blank_end

_LONGEST_NAME = 20


def as_record(row: Row, layout: Layout) -> Row | None:
    """Return the row with exactly the layout's cells, or None if it holds no record."""
    if row in layout.preamble:
        return None
    text = "".join(row)
    # Two stray quotes would otherwise swallow the records between them.
    if "\n" in text and text.count(layout.delimiter) >= layout.width - 1:
        raise InputError("a quoted cell runs on through other records; is a quote left open?")
    if len(row) == layout.width and row[layout.positions["C_YEAR"]].isdigit():
        return row
    row = _without_glued_header(row, layout)
    if is_header(row):
        if _columns(row) == _columns(layout.header):
            return None
        raise InputError("this header differs from the first; give the two parts as two files")
    named = len(without_blank_end(layout.names))
    if len(row) < named:
        if not any(canonical(cell).isdigit() for cell in row):
            raise InputError(neither(row, layout.delimiter))
        problem = f"the record is cut off: it has {len(row)} of {named} fields"
        raise InputError(problem, column=layout.names[len(row)] or len(row) + 1)
    if any(row[layout.width :]):
        problem = f"the record has {len(without_blank_end(row))} fields, not {layout.width}"
        raise InputError(problem, column=layout.width + 1)
    row = (row + [""] * layout.width)[: layout.width]
    # An empty row may still have its number, or a note beside it.
    in_use = any(cell and column_named(name) for cell, name in zip(row, layout.names, strict=True))
    return row if in_use else None


def check_ending(last: Row, above: Row, layout: Layout) -> None:
    """Refuse a file's last record if it has no line end and stops short of the one above.

    Half a C_CASE would otherwise pass for a new collision.
    """
    column = column_named(layout.names[-1])
    may_be_partial = column == "C_CASE" or (column and not last[-1])
    if may_be_partial and last[-1] != above[-1] and above[-1].startswith(last[-1]):
        problem = "the record is cut off in its last field; if it is whole, end the line"
        raise InputError(problem, column=layout.names[-1])


def _columns(header: Row) -> list[str | None]:
    return [column_named(cell) for cell in without_blank_end(header)]


def _without_glued_header(row: Row, layout: Layout) -> Row:
    """Undo what `cat` does to a file with no final line end."""
    columns = _columns(layout.header)
    joint = len(without_blank_end(row)) - len(columns)
    if joint < 1 or _columns(row[joint + 1 :]) != columns[1:]:
        return row
    cell = row[joint].rstrip('"')
    # The second file may have another language or case, so its first name is looked for.
    endings = (cell[-length:] for length in range(1, _LONGEST_NAME))
    names = (ending for ending in endings if columns[0] and column_named(ending) == columns[0])
    return [*row[:joint], cell.removesuffix(next(names, layout.header[0])).rstrip('"\ufeff')]
