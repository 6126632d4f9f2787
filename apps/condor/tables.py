"""Writes a usage summary as a table, JSON or CSV."""

import csv
import io
import json

from pypilot.progress import format_table, printable
from pypilot_apps.common.text import as_cell
from pypilot_apps.condor.accounting import FIGURES, Summary

_TOTAL = "TOTAL"


def as_table(summary: Summary) -> str:
    named = [*summary.groups().items(), (_TOTAL, summary.total())]
    rows = [[name, *("-" if x is None else x for x in row.values())] for name, row in named]
    lines = [format_table([[summary.by, *FIGURES], *rows], align="<>")]
    if summary.suspects:
        lines += ["", "SUSPECT (kept out of the seconds)"]
        lines += [f"{printable(job)}: {why}" for job, why in sorted(summary.suspects.items())]
    return "\n".join(lines) + "\n"


def as_json(summary: Summary) -> str:
    report: dict[str, object] = {"total": summary.total(), "groups": summary.groups()}
    if summary.suspects:
        report["suspects"] = [
            {"job": job, "reason": why} for job, why in sorted(summary.suspects.items())
        ]
    return json.dumps(report, indent=2) + "\n"


def as_csv(summary: Summary) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([summary.by, *FIGURES])
    writer.writerows([_cell(name), *figures.values()] for name, figures in summary.groups().items())
    writer.writerow([_TOTAL, *summary.total().values()])
    return text.getvalue()


def _cell(name: str) -> str:
    """Mark as text a name that could pass for a formula, or for the last row's."""
    return f"'{name}" if name == _TOTAL else as_cell(printable(name))
