"""The parallel program.

MAIN broadcasts the cuts, and every process loads its part. Once all have reported, MAIN
broadcasts the years and any groups of sources that are out of order, each of which one process
reads again. Then it broadcasts each query's number; tallies come back through a reducer. Closing
the broadcaster stops the workers. With one process the bundles are empty and nothing is sent.
"""

import itertools
import operator
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pypilot as pi
from pypilot.progress import LoadProgress
from pypilot_apps.common.errors import ErrorRelay, InputError
from pypilot_apps.common.shares import Piece
from pypilot_apps.common.sources import Source

from . import parts
from .order import refuse_copies
from .output import Output, tell
from .queries import QUERIES, Query, Tally, years_in
from .tables import Table

_MOST_TERMS = 16


class Request(NamedTuple):
    paths: Sequence[str]
    queries: Sequence[int]
    years: range | None
    verbose: bool
    progress: bool | None
    encoding: str | None
    trust_order: bool
    allow_copies: bool


class QueryRun:
    """Make it on every process, in the configuration phase."""

    def __init__(self, pilot: pi.Pilot, request: Request) -> None:
        self._pilot = pilot
        self._request = request
        self._loaded: parts.Tables = {}
        workers = [
            pilot.process(self._work, index, name=f"worker {index}")
            for index in range(1, pilot.size)
        ]
        self._orders = pilot.broadcaster(pi.MAIN, workers, name="orders")
        self._receipts = pilot.gatherer(workers, pi.MAIN, name="receipts")
        self._totals = pilot.reducer(workers, pi.MAIN, name="totals")
        self._errors = ErrorRelay(pilot, workers)

    def run(self, output: Output) -> None:
        fault = None
        with self._pilot.start():
            try:
                self._lead(output)
            except InputError as error:
                fault = error
            self._orders.close()
        if fault:
            raise fault

    def _lead(self, output: Output) -> None:
        sources = parts.find_each_once(self._request.paths, self._request.encoding, _warn)
        cuts = parts.cut(sources, self._pilot.size)
        self._orders.broadcast("%o", cuts)
        own_receipt, fault = self._load(0, cuts)
        fault = self._errors.earliest(fault)
        receipts = [own_receipt, *self._receipts.gather("%o")]
        if fault:
            raise fault
        self._check(sources, receipts)
        years = self._request.years or sorted({y for receipt in receipts for y in receipt.years})
        orders = [order for receipt in receipts for order in receipt.orders]
        if not self._request.allow_copies:
            refuse_copies(orders)
        groups = parts.to_read_again(orders, trust_order=self._request.trust_order)
        self._orders.broadcast("%o %o", years, groups)
        fault = self._errors.earliest(self._load_again(0, groups))
        own_counts = own_receipt.records, self._collisions()
        records, collisions = self._totals.reduce("%+/ld %+/ld", own=own_counts)
        if fault:
            raise fault
        loaded = self._pilot.elapsed()
        output.loaded(records, collisions, loaded)

        for number in self._request.queries:
            began = self._pilot.elapsed()
            query = QUERIES[number]
            self._orders.broadcast("%d", number)
            own = query.tally(self._tables(), years)
            fmt, combine, values = _terms(query, own)
            total = self._totals.reduce(fmt, *combine, own=values if values[1:] else values[0])
            total = [int(total)] if len(own) == 1 else list(map(int, total))
            output.answered(number, query.answer(total, years), self._pilot.elapsed() - began)
        output.finished(self._pilot.elapsed() - loaded)

    def _work(self, index: int) -> None:
        try:
            receipt, fault = self._load(index, self._orders.read("%o"))
            self._errors.report(fault)
            self._receipts.write("%o", receipt)
            years, groups = self._orders.read("%o %o")
        except pi.ChannelClosed:
            return  # the input was refused
        self._errors.report(self._load_again(index, groups))
        self._totals.write("%+/ld %+/ld", receipt.records, self._collisions())
        for number in self._orders.messages("%d"):
            query = QUERIES[number]
            fmt, combine, values = _terms(query, query.tally(self._tables(), years))
            self._totals.write(fmt, *combine, *values)

    def _load(self, index: int, cuts: list[list[Piece]]) -> tuple[parts.Receipt, InputError | None]:
        part = cuts[index]
        several = len({piece.source for each in cuts for piece in each}) > 1
        if self._request.verbose:
            pieces = ", ".join(map(str, part)) or "nothing"
            tell(f"process {index} on {os.uname().nodename} loads {pieces}")
        try:
            with self._progress("loading", sum(piece.size for piece in part)) as progress:
                self._loaded, receipt = parts.load(
                    part, self._request.years, progress, checksums=several
                )
        except InputError as error:
            return parts.Receipt(), error
        receipt.years = years_in(self._tables())
        return receipt, None

    def _load_again(self, index: int, groups: Sequence[parts.Group]) -> InputError | None:
        years, copies = self._request.years, self._request.allow_copies
        for turn, group in enumerate(groups):
            sources = group.sources
            if group.has_case:
                self._loaded |= {source: [] for source in sources}
            if index == (0 if any(each.piped for each in sources) else turn % self._pilot.size):
                task = "sorting by case" if group.has_case else "checking the order"
                try:
                    with self._progress(task, sum(source.size for source in sources)) as progress:
                        tables = parts.load_again(group, years, progress, allow_copies=copies)
                except InputError as error:
                    return error
                self._loaded.setdefault(sources[0], []).extend(tables)
        return None

    def _progress(self, task: str, total: int) -> LoadProgress:
        return LoadProgress(f"bang: {task}", total, self._pilot.is_main and self._request.progress)

    def _tables(self) -> Iterator[Table]:
        return itertools.chain.from_iterable(self._loaded.values())

    def _collisions(self) -> int:
        return sum(len(table.year) for table in self._tables())

    def _check(self, sources: Sequence[Source], receipts: Sequence[parts.Receipt]) -> None:
        if source := parts.uncovered(sources, receipts):
            self._pilot.abort(f"bang: the parts that were loaded do not cover {source} exactly")
        tableless = {source for receipt in receipts for source in receipt.tableless}
        with_tables = {source.path for source in sources if source not in tableless}
        for source in sorted(tableless, key=lambda source: source.number):
            if source.path not in with_tables:
                raise InputError("no file or sheet in it has a header or a record", source.path)
            _warn(f"{source} has no header and no record, and is skipped")


def _terms(query: Query, tally: Tally) -> tuple[str, list[object], Sequence[object]]:
    """Return a reducer's format, its function if it has one, and its values.

    An array would need NumPy, which takes as long to load as a million records do. A term for each
    number is quick to prepare only if they are few.
    """
    if len(tally) <= _MOST_TERMS:
        return f"%{query.operator}/ld " * len(tally), [], tally
    assert query.operator == "+"
    return "%mop/o", [_add], [tally]


def _add(one: Tally, other: Tally) -> Tally:
    return list(map(operator.add, one, other))


def _warn(text: str) -> None:
    tell(f"warning: {text}")
