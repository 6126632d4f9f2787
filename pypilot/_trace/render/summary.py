"""Lays the findings out for a terminal."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from pypilot._base.tables import format_table
from pypilot._base.units import format_duration, format_size
from pypilot._base.words import counted, listed, printable, shortened
from pypilot._trace.analyse.path_findings import explain_path
from pypilot._trace.analyse.queues import explain_queue
from pypilot._trace.analyse.rows import Row
from pypilot._trace.analyse.tasks import count_tasks, explain_tasks
from pypilot._trace.folder import JOB, RESTARTED

_MOST_ROWS = 20
_LONGEST_SOURCE = 60
_LONGEST_NOTE = 200
_EARLIER = {JOB: "the job before", RESTARTED: "the attempt before a restart"}


def render_summary(found: Row, with_messages: bool = False) -> str:
    """In a run of tasks, the channels are the farm's own, and are shown only `with_messages`."""
    sections = [_opening]
    if found["tasks"]:
        sections += [_failed_tasks, _slowest_tasks, _workers]
    if with_messages or not found["tasks"]:
        sections += [_processes, _channels, _readers, _teams, _waits, _critical_path]
    sections += [_notes, _earlier]
    texts = ["\n".join(printable(line) for line in section(found)) for section in sections]
    return "\n\n".join(text for text in texts if text)


def _opening(found: Row) -> Iterator[str]:
    ending = found["ending"]
    yield found["command"]
    work = (
        f"{counted(found['calls'], 'call')}, {counted(found['messages'], 'message')}, "
        f"{format_size(found['bytes'])}"
    )
    yield (
        f"{counted(len(found['processes']), 'process', 'processes')}, "
        f"{format_duration(found['seconds'])}, "
        f"{count_tasks(found['tasks']) if found['tasks'] else work}, "
        f"started {datetime.fromisoformat(found['started']).astimezone():%Y-%m-%d %H:%M:%S}"
    )
    yield ""
    yield ending["text"] + "."
    if ending["state"] == "failed":
        yield from (f"  {line}" for line in ending["report"].splitlines())
    yield from (f"  {entry['text']}" for entry in [*ending["busy"], *ending["blocked"]])
    yield from ending["advice"].splitlines()
    yield from filter(None, map(explain_queue, found["queues"]))
    yield from (f"Warning: {warning}" for warning in found["warnings"])


def _failed_tasks(found: Row) -> Iterator[str]:
    rows = [
        [row["call"], f"{row['attempt']:,}", row["worker"], shortened(row["error"], _LONGEST_NOTE)]
        for row in found["tasks"]["failures"]
    ]
    return _table("Failed tasks", ["<task", ">attempts", "<last on", "<error"], rows)


def _slowest_tasks(found: Row) -> Iterator[str]:
    rows = [
        [format_duration(row["seconds"]), row["call"], row["worker"], row["state"]]
        for row in found["tasks"]["slowest"]
    ]
    yield from _table("Slowest tasks", [">time", "<task", "<on", "<"], rows)
    if sentence := explain_tasks(found["tasks"], found["seconds"]):
        yield f"  {sentence}"


def _workers(found: Row) -> Iterator[str]:
    by_name = {row["name"]: row for row in [*found["processes"], *found["tasks"]["workers"]]}
    rows = [
        [name, _share(row["busy_seconds"], found), f"{row.get('attempts', 0):,}"]
        for name, row in by_name.items()
    ]
    return _table("Time by worker", ["<", ">busy", ">attempts"], rows, most=len(rows))


def _share(time: float, found: Row) -> str:
    return f"{format_duration(time)} {time / (found['seconds'] or 1):4.0%}"


def _processes(found: Row) -> Iterator[str]:
    rows = []
    for process in found["processes"]:
        times = [process[f"{part}_seconds"] for part in ("busy", "waiting", "message")]
        cells = [_share(time, found) for time in times]
        rows.append([process["name"], *cells, process["waited_most_for"] or ""])
    heads = ["<process", ">busy", ">waiting", ">passing messages", "<waited most for"]
    return _table("Time by process", heads, rows, most=len(rows))


def _channels(found: Row) -> Iterator[str]:
    queues = [{**row, "reader": _some(row["readers"], "or")} for row in found["queues"]]
    channels = sorted([*found["channels"], *queues], key=lambda r: (-r["bytes"], -r["messages"]))
    rows = [
        [
            row["name"],
            f"{row['writer']} -> {row['reader']}",
            f"{row['messages']:,}",
            format_size(row["bytes"]),
            f"{row['unread']:,} unread" if row["unread"] else "",
        ]
        for row in channels
    ]
    return _table("Traffic by channel", ["<channel", "<ends", ">messages", ">size", "<"], rows)


def _readers(found: Row) -> Iterator[str]:
    for queue in found["queues"]:
        rows = [
            [
                row["name"],
                f"{row['items']:,}",
                format_duration(row["seconds_each"]) if row["items"] else "",
            ]
            for row in sorted(queue["by_reader"], key=lambda row: -(row["seconds_each"] or 0))
        ]
        title = f"Readers of queue '{queue['name']}'"
        yield from _table(title, ["<reader", ">items", ">time for each"], rows)


def _earlier(found: Row) -> Iterator[str]:
    rows = [
        [row["folder"], _EARLIER.get(row["boundary"], "the run before")] for row in found["earlier"]
    ]
    return _table("Earlier traces, the latest first", ["<folder", "<holds"], rows)


def _teams(found: Row) -> Iterator[str]:
    rows = [
        [
            row["name"],
            _some(row["members"]),
            f"{row['calls']:,}",
            f"{row['messages']:,}",
            format_size(row["bytes"]),
            f"{row['unread']:,} unread" if row["unread"] else "",
        ]
        for row in found["teams"]
    ]
    kinds = sorted({row["kind"] for row in found["teams"]}, reverse=True)
    title = listed([f"{kind}s" for kind in kinds]).capitalize()
    heads = [f"<{listed(kinds, 'or')}", "<members", ">collectives", ">messages", ">size", "<"]
    return _table(title, heads, rows)


def _some(names: Sequence[str], conjunction: str = "and") -> str:
    return listed(names, conjunction) if len(names) < 3 else f"{len(names)} processes"


def _waits(found: Row) -> Iterator[str]:
    rows = [
        [
            format_duration(row["waiting_seconds"]),
            f"{row['calls']:,}",
            _some(row["processes"]),
            row["at"],
            shortened(row["source"], _LONGEST_SOURCE) or row["call"],
            _chiefly(row["waited_for"]),
        ]
        for row in found["longest_waits"]
    ]
    heads = [">waiting", ">calls", "<on", "<line", "<", "<waited for"]
    return _table("Lines that waited longest, summed over calls and processes", heads, rows)


def _chiefly(names: Sequence[str]) -> str:
    return listed(names) if len(names) < 3 else f"{names[0]} and {len(names) - 1} others"


def _critical_path(found: Row) -> Iterator[str]:
    path = found["critical_path"]
    if not (total := path["seconds"]):
        return
    shares = [(row["name"], row["seconds"]) for row in path["processes"]]
    shares.append(("(passing messages)", path["message_seconds"]))
    yield f"Critical path: {format_duration(total)}"
    yield f"  {explain_path(path, found['queues'])}"
    rows = [[name, format_duration(time), f"{time / total:.0%}"] for name, time in shares if time]
    yield from _table("", ["<process", ">time", ">share"], rows)
    rows = [
        [row["process"], format_duration(row["seconds"]), f"{row['times']:,}", row["where"]]
        for row in path["stretches"]
        if row["seconds"] >= total / 100
    ]
    yield from _table("", ["<process", ">computing", ">times", "<where"], rows)


def _notes(found: Row) -> Iterator[str]:
    rows = [
        [format_duration(row["seconds"]), row["process"], shortened(row["text"], _LONGEST_NOTE)]
        for row in found["notes"]
    ]
    return _table("Notes", [">time", "<process", "<text"], rows)


def _table(
    title: str, heads: Sequence[str], rows: Sequence[Sequence[str]], most: int = _MOST_ROWS
) -> Iterator[str]:
    """Each head starts with its column's alignment, < or >."""
    if not rows:
        return
    yield title
    align = "".join(head[0] for head in heads)
    table = format_table([[head[1:] for head in heads], *rows[:most]], align)
    yield from (f"  {line}" for line in table.splitlines())
    if len(rows) > most:
        yield f"  and {len(rows) - most:,} more, which --json lists"
