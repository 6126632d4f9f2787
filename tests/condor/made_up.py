"""Made-up ads in each of HTCondor's forms, and the reports' steps run in one process."""

import json
from contextlib import ExitStack
from dataclasses import dataclass
from xml.sax.saxutils import escape

from pypilot_apps.common.shares import divide
from pypilot_apps.condor.accounting import Summary, Usage
from pypilot_apps.condor.histories import next_ad, read_histories
from pypilot_apps.condor.hosts import HostCount
from pypilot_apps.condor.inputs import Inputs
from pypilot_apps.condor.jobs import EVERYTHING, Jobs
from pypilot_apps.condor.ledger import Ledger
from tests import support

NOON = 1_772_366_400  # 2026-03-01T12:00:00Z
REAL_TOTAL = {
    "jobs": 31,
    "removed": 4,
    "restarted": 2,
    "running_seconds": 112,
    "core_seconds": 116,
    "charged_seconds": 90,
    "suspect": 0,
    "runs": 32,
    "evictions": 2,
    "lost_seconds": 10,
    "eviction_rate": 0.0625,
}


@dataclass
class Expression:
    text: str


def job(number=1, **changes):
    """A job that ran for 100 s, 60 of them in its last attempt. None takes an attribute away."""
    ad = {
        "Args": "-n 3",
        "ClusterId": number,
        "CompletionDate": NOON,
        "CumulativeSuspensionTime": 0,
        "EnteredCurrentStatus": NOON,
        "GlobalJobId": f"submit.example.org#{number}.0#{NOON - 1000}",
        "JobCurrentStartDate": NOON - 60,
        "JobStatus": 4,
        "LastRemoteHost": "slot1@node7.example.org",
        "NumJobStarts": 1,
        "Owner": "ada",
        "ProcId": 0,
        "QDate": NOON - 1000,
        "RemoteWallClockTime": 100.0,
        "RequestCpus": 1,
        "TransferIn": False,
    }
    return {name: value for name, value in (ad | changes).items() if value is not None}


def _literal(value):
    if isinstance(value, Expression):
        return value.text
    if isinstance(value, dict):
        return "[ " + "; ".join(f"{k} = {_literal(v)}" for k, v in value.items()) + " ]"
    return '"' + value.replace('"', '\\"') + '"' if isinstance(value, str) else json.dumps(value)


def lines(ad):
    return "".join(f"{name} = {_literal(value)}\n" for name, value in ad.items())


def _json(ad, **layout):
    return json.dumps(ad, default=lambda e: f"/Expr({e.text})/", ensure_ascii=False, **layout)


def _xml(value, indent=""):
    if isinstance(value, dict):
        inner = indent + "    "
        body = "".join(f'{inner}<a n="{k}">{_xml(v, inner)}</a>\n' for k, v in value.items())
        return f"<c>\n{body}{indent}</c>"
    if isinstance(value, bool):
        return f'<b v="{"t" if value else "f"}"/>'
    if isinstance(value, Expression):
        return "<un/>" if value.text == "undefined" else f"<e>{escape(value.text)}</e>"
    if isinstance(value, str):
        return f"<s>{escape(value)}</s>"
    return f"<i>{value}</i>" if isinstance(value, int) else f"<r>{value:.15E}</r>"


XML_START = '<?xml version="1.0"?>\n<!DOCTYPE classads SYSTEM "classads.dtd">\n<classads>\n\n'
FORMS = {
    "history": lambda ads: "".join(f"{lines(ad)}*** Offset = 0 ClusterId = 1\n" for ad in ads),
    "long": lambda ads: "".join(f"{lines(ad)}\n" for ad in ads),
    "json": lambda ads: "[\n" + "\n,\n".join(_json(ad, indent=2) for ad in ads) + "\n]\n",
    "jsonl": lambda ads: "".join(f"{_json(ad)}\n" for ad in ads),
    "xml": lambda ads: XML_START + "".join(f"{_xml(ad)}\n" for ad in ads) + "\n</classads>\n",
}
history = FORMS["history"]


def read_jobs(*paths, processes=1, **options):
    """Return the batches of jobs that so many processes would read, and their warnings."""
    inputs = Inputs(list(map(str, paths)), **options)
    batches, findings, warnings = [], [], []
    for share in divide(inputs.find(), processes, next_ad):
        for result in read_histories(EVERYTHING, share, None):
            (batches if isinstance(result, Jobs) else findings).append(result)
    inputs.review(findings, warnings.append)
    return batches, warnings


def summarise(*paths, processes=1, by="owner", partial=False, **options):
    batches, warnings = read_jobs(*paths, processes=processes, **options)
    summary = Summary(by, partial)
    with ExitStack() as cleanup:
        ledger = Ledger(EVERYTHING, cleanup)
        for jobs in batches:
            ledger.add(jobs)
        for jobs in ledger.batches():
            summary.add(Usage(jobs))
    return summary, warnings


def total(*paths, **options):
    summary, warnings = summarise(*paths, **options)
    assert warnings == []
    return summary.total()


def counts_and_seconds(figures):
    """The figures up to `suspect`, as a list."""
    return list(figures.values())[:7]


def hosts(*paths, processes=1, bare_hosts=False):
    count, warnings = HostCount(Inputs(list(map(str, paths)))), []
    read, shares = count.plan(processes)
    for share in shares:
        for part in read(share, None):
            count.collect(part)
    return count.report(bare_hosts, warnings.append), warnings


def report(*arguments, **options):
    return support.run([support.BIN / "condor-report", *arguments], **options)
