"""`steward clean`: removes what tasks have left behind that no task of the plan makes now."""

import os
from collections.abc import Iterator
from pathlib import Path

from pypilot.journal import Journal, JournalReader
from pypilot.progress import printable

from . import outputs, ownership, records, running
from .graph import Graph
from .plan import load_plan
from .states import TaskStates


def clean(path: Path, *, dry_run: bool, keep: bool) -> Iterator[str]:
    """Yield a line for each leftover as it goes. With `keep`, they become the user's own files."""
    plan = load_plan(path)
    count = 0
    if plan.journal.exists():
        with (JournalReader if dry_run else Journal)(plan.journal) as journal:
            records.check_format(journal)
            writer = journal if isinstance(journal, Journal) else None
            if writer:
                plan = running.recover(plan, writer)
            states = TaskStates(Graph(plan))
            states.open(journal)
            for leftover in ownership.leftovers(states):
                if not leftover.endswith("/"):
                    count += 1
                    yield printable(f"{leftover}  (from {states.file_index.maker(leftover)})")
                if writer and not keep:
                    ownership.remove(os.path.join(plan.folder, leftover))
                states.file_index.forget(leftover)
            hidden = {} if keep else outputs.hidden_checkpoints(plan, but=set(plan.keys()))
            for key, files in hidden.items():
                count += len(files)
                for file in files:
                    yield printable(f"{plan.relative(Path(file))}  (a checkpoint of {key})")
                if writer:
                    outputs.OutputGuard(outputs.Workspace.of(plan), key).drop_checkpoint()
            if writer:
                states.save(writer)
    verb = "kept" if keep else "removed"
    yield f"{count:,} {'would be ' * dry_run}{verb}"
