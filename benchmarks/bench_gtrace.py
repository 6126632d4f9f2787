"""gtrace against Polars, DuckDB and `zcat | awk`, on a made-up table the size of job_events."""

import json
import shutil
import sys
from pathlib import Path

from benchmarks import harness
from benchmarks.harness import BIN, CORES, Sample

ROWS = 2_012_242
PEERS = Path(__file__).parent / "peers"


def table() -> Path:
    folder = harness.SCRATCH / "job_events"
    if not folder.exists():
        draft = folder.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        harness.run([BIN / "gtrace", "--make-sample", draft, "--rows", ROWS])
        draft.rename(folder)
    return folder


def gtrace(folder: Path, ranks: int | None) -> Sample:
    done = harness.run([BIN / "gtrace", folder, "--json"], ranks=ranks)
    counts = json.loads(str(done.answer))["counts"].values()
    return Sample(done.seconds, {event: count for event, count in enumerate(counts) if count})


def peer(*command: object) -> Sample:
    done = harness.run(command)
    lines = map(str.split, str(done.answer).splitlines())
    return Sample(done.seconds, {int(event): int(count) for event, count in lines})


def main() -> None:
    folder = table()
    sizes = [part.stat().st_size for part in folder.iterdir()]
    harness.compare(
        f"gtrace: {ROWS:,} rows in {len(sizes)} files, {sum(sizes) / 1e6:.0f} MB, {CORES} cores"
        " (target: 0.40)",
        {
            "Polars": lambda: peer(sys.executable, PEERS / "gtrace_polars.py", folder),
            f"gtrace, {CORES} processes": lambda: gtrace(folder, CORES),
            "gtrace, 1 process": lambda: gtrace(folder, None),
            "DuckDB": lambda: peer(sys.executable, PEERS / "gtrace_duckdb.py", folder),
            f"zcat | awk, {CORES} at once": lambda: peer(
                "sh", PEERS / "gtrace_awk.sh", folder, CORES
            ),
        },
    )
