"""Makes awkward records, and runs bang on them: as a command, or part by part in this process."""

import random

from pypilot.progress import LoadProgress
from pypilot_apps.bang import parts
from pypilot_apps.bang.order import refuse_copies
from pypilot_apps.bang.queries import QUERIES, years_in
from pypilot_apps.common.discovery import find_sources
from tests import support
from tests.bang.reference import NAMES

ALL_QUERIES = ["1", "2", "3", "4", "5"]
RECORD = "2005,03,2,14,2,02,21,01,1,1,1,18,01,01,2001,01,M,30,11,2,02,1"


def bang(*words, **options):
    return support.run([support.BIN / "bang", *words], **options)


def results(outcome):
    """Return the lines of a successful run, without the times."""
    assert outcome.status == 0, outcome.stderr
    return [line for line in outcome.stdout.splitlines() if not line.startswith("$T")]


def solve(paths, processes=1, years=None, *, trust_order=False, allow_copies=False):
    """Load each process's part in turn, and return what bang would print."""
    sources = find_sources(paths, lenient=True)
    quiet = LoadProgress("", 0, False)
    cuts = parts.cut(sources, processes)
    loads = [parts.load(part, years, quiet, checksums=len(sources) > 1) for part in cuts]
    receipts = [receipt for _, receipt in loads]
    assert parts.uncovered(sources, receipts) is None
    orders = [order for receipt in receipts for order in receipt.orders]
    refuse_copies(orders)
    groups = parts.to_read_again(orders, trust_order=trust_order)
    tables = []
    for group in groups:
        tables += parts.load_again(group, years, quiet, allow_copies=allow_copies)
    replaced = {source for group in groups if group.has_case for source in group.sources}
    for loaded, _ in loads:
        tables += [table for source in loaded.keys() - replaced for table in loaded[source]]
    years = years or sorted(years_in(tables))
    records, collisions = sum(r.records for r in receipts), sum(len(t.year) for t in tables)
    return [f"{records} records, {collisions} collisions"] + [
        ",".join(map(str, [f"$Q{number}", *fields]))
        for number, query in QUERIES.items()
        for fields in query.answer(query.tally(tables, years), years).lines
    ]


def record(**cells):
    return list((dict(zip(NAMES, RECORD.split(","), strict=True)) | cells).values())


def table(collisions, seed=0, *, with_case=False):
    """Return a header and records, with twin collisions, unknowns and vehicles out of order."""
    rng = random.Random(seed)

    def code(low, high, width=2, *others):
        if rng.random() < 0.1:
            return rng.choice([*others, *(letter * width for letter in "UNX")])
        return f"{rng.randint(low, high):0{width}}"

    rows = [[*NAMES, "C_CASE"] if with_case else NAMES]
    shared = None
    for number in range(collisions):
        year = 2001 + 3 * number // collisions
        if shared is None or rng.random() < 0.8:
            shared = [str(year), code(1, 12), code(1, 7, 1), code(0, 23), code(1, 2, 1)]
            shared += [code(1, 12), code(1, 41), code(1, 12, 2, "QQ", "QQ")]
            shared += [code(1, 7, 1), code(1, 9, 1), code(1, 6, 1), code(1, 18)]
        ids = ["01", "02", "03", "10", "99"][: rng.randint(1, 5)]
        if rng.random() < 0.1:
            ids = rng.choices([*ids, "UU"], k=4)
        for vehicle_id in ids:
            vehicle = [vehicle_id, code(1, 11), code(year - 9, year + 2, 4)]
            for person in range(1, rng.randint(2, 3)):
                sex = rng.choice("MMFFU")
                rest = [f"{person:02}", sex, code(0, 99), code(11, 33), code(1, 3, 1)]
                rest += [code(1, 13), code(1, 5, 1)]
                case = [str(99_990 + number)] if with_case else []
                rows.append([*shared, *vehicle, *rest, *case])
    return rows


def text(rows, delimiter=",", end="\r\n"):
    return "".join(delimiter.join(row) + end for row in rows)


def write(path, content):
    """Write rows, text or bytes."""
    content = text(content) if isinstance(content, list) else content
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
