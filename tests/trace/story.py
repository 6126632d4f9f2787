"""Writes traces with chosen times, so that an analysis has one right answer."""

import time

from pypilot._trace.folder import begin_trace
from pypilot._trace.format import Bundle, Channel, Graph, Manifest, Outcome, Place, Site
from pypilot._trace.record.writer import Writer

RUN = "0123456789abcdef" * 2
MS = 1_000_000


def place(line, text):
    return Place("story.py", line, line - 1, ("# before", text, "# after"))


class Story:
    """Times are in milliseconds. `channels` maps names to (writer, reader), and `bundles` to
    (kind, hub, channel names or a queue's readers).
    `skew` gives a process a clock error that the trace does not know.
    """

    def __init__(self, folder, processes, channels, bundles=None, *, skew=None, run=RUN):
        self.folder = folder
        self.processes = list(processes)
        self.channels = list(channels)
        self.bundles = list(bundles or {})
        self.skew = skew or {}
        rank = self.processes.index
        graph = Graph(
            tuple(processes),
            tuple(Channel(name, rank(w), rank(r)) for name, (w, r) in channels.items()),
            tuple(
                Bundle(name, kind, rank(hub), (), tuple(map(rank, members)))
                if kind == "queue"
                else Bundle(name, kind, rank(hub), tuple(map(self.channels.index, members)))
                for name, (kind, hub, members) in (bundles or {}).items()
            ),
        )
        begin_trace(folder, Manifest(run, "story.py", time.time(), False, graph))
        self.writers = {
            name: Writer(folder, run, rank(name), self._zero(name)) for name in self.processes
        }
        self.sites = {}
        for name, writer in self.writers.items():
            writer.enter("started", self.clock(name, 0))

    def _zero(self, process):
        return 10**12 * (1 + self.processes.index(process))

    def clock(self, process, moment):
        return self._zero(process) + round((moment + self.skew.get(process, 0)) * MS)

    def call(
        self, process, call, on, start, end=None, *, outcome=Outcome.DONE, size=4, line=10, value=""
    ):
        """With no `end`, the call never returns."""
        writer = self.writers[process]
        channel = self.channels.index(on) if on in self.channels else None
        bundle = self.bundles.index(on) if channel is None else None
        site = Site(call, channel, bundle, "%d", place(line, f'{on}.{call}("%d")'))
        if (process, site) not in self.sites:
            self.sites[process, site] = writer.define(site)
        record = writer.begin(self.sites[process, site], self.clock(process, start), value.encode())
        if end is not None:
            writer.end(record, self.clock(process, end), outcome, size)

    def remark(self, kind, process, moment, text):
        fields = {"text": text, "place": vars(place(30, "remark()"))}
        if kind == "failed":
            fields |= {"cause": text, "interrupted": False}
        self.writers[process].enter(kind, self.clock(process, moment), **fields)

    def deadlock(self, moment, waits, text="pypilot: deadlock"):
        rank, first = self.processes.index, self.processes[0]
        waits = [{"process": rank(p), "peers": list(map(rank, on))} for p, on in waits.items()]
        self.writers[first].enter("deadlock", self.clock(first, moment), text=text, waits=waits)

    def end(self, **finished):
        """Processes that are not given a time are killed."""
        for name, writer in self.writers.items():
            if name in finished:
                writer.finish(self.clock(name, finished[name]))
            writer.close()
        return self.folder


def slow_worker(folder):
    """MAIN broadcasts to three workers and gathers from them, while B takes 80 ms longer."""
    workers = ["A", "B", "C"]
    story = Story(
        folder,
        ["MAIN", *workers],
        {f"to_{w}": ("MAIN", w) for w in workers} | {f"from_{w}": (w, "MAIN") for w in workers},
        {
            "jobs": ("broadcaster", "MAIN", [f"to_{w}" for w in workers]),
            "results": ("gatherer", "MAIN", [f"from_{w}" for w in workers]),
        },
    )
    story.call("MAIN", "broadcast", "jobs", 5, 6, size=12, line=20, value="'go'")
    story.call("MAIN", "gather", "results", 6, 98, size=12, line=21)
    for worker, done in zip(workers, (17, 97, 17), strict=True):
        story.call(worker, "read", f"to_{worker}", 0, 7, line=10)
        story.call(worker, "write", f"from_{worker}", done, done + 1, line=12, value=f"{done}00")
    story.remark("note", "B", 50, "half way")
    return story.end(MAIN=100, A=18, B=98, C=18)


def queue_readers(folder, times=(20, 80, 20)):
    """A, B and C take jobs for 160 ms, each at its own pace, and D never gets one."""
    story = Story(folder, ["MAIN", *"ABCD"], {}, {"jobs": ("queue", "MAIN", "ABCD")})
    takes = sorted(
        (start, reader)
        for reader, each in zip("ABC", times, strict=True)
        for start in range(10, 170, each + 1)
    )
    for number, (start, reader) in enumerate(takes, 1):
        story.call("MAIN", "send", "jobs", number / 100, number / 100)
        story.call(reader, "receive", "jobs", start, start + 1, value=chr(number))
    ends = {reader: start + 1 + times["ABC".index(reader)] for start, reader in takes}
    return story.end(MAIN=1, D=1, **ends)


def circle(folder, report="pypilot: deadlock"):
    """A, B and C each read from the next, and MAIN is stuck behind them."""
    channels = {"ba": ("B", "A"), "cb": ("C", "B"), "ac": ("A", "C"), "out": ("A", "MAIN")}
    story = Story(folder, ["MAIN", "A", "B", "C"], channels)
    for start, (name, (_, reader)) in enumerate(channels.items(), 1):
        story.call(reader, "read", name, start, line=10 + start)
    story.deadlock(1000, {"MAIN": ["A"], "A": ["B"], "B": ["C"], "C": ["A"]}, report)
    return story.end()


def wide_ring(folder):
    """Eight processes with awkward names wait in a circle, and have sixteen channels."""
    names = ["MAIN", "データ読み込みプロセス", "a_very_long_process_name_for_spectral_fitting_07"]
    names += [f"worker {number}" for number in range(10, 15)]
    ring = {f"ring {n}": (names[n], names[(n + 1) % 8]) for n in range(8)}
    story = Story(folder, names, ring | {f"back {n}": ring[f"ring {n}"][::-1] for n in range(8)})
    for start, (name, (_, reader)) in enumerate(ring.items(), 1):
        story.call(reader, "read", name, start)
    story.deadlock(500, {reader: [writer] for writer, reader in ring.values()})
    return story.end()


def straggler(folder):
    """A thread fails fit(1) twice, and is then slow over fit(2). fit(0) is in the journal."""
    story = Story(folder, ["MAIN"], {})

    def enter(kind, moment, **fields):
        story.writers["MAIN"].enter(kind, story.clock("MAIN", moment), cpu=moment * 10**4, **fields)

    def ended(worker, task, start, end, outcome, error=""):
        times = story.clock("MAIN", start), story.clock("MAIN", end)
        row = [task, "fit", f"sample={task}", *times, outcome, error, ""]
        enter("ended", end, worker=worker, attempts=[row])

    enter("dispatch", 0, workers=["worker 1"])
    ended("MAIN", 0, 1, 1, "reused")
    ended("worker 1", 1, 2, 10, "error", "ValueError: <u id=x>")
    ended("worker 1", 1, 10, 20, "timeout", "it went over its time limit")
    ended("worker 1", 2, 20, 100, "done")
    return story.end(MAIN=100)
