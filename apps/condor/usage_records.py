"""Writes jobs as OGF Usage Records 1.0, with elements in the order that the schema demands."""

import math
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from html import escape
from typing import Any

import numpy as np

from pypilot_apps.condor.accounting import Usage, host_of, schedd_of
from pypilot_apps.condor.jobs import is_date
from pypilot_apps.condor.parsed_ads import NOT_XML

_NAMESPACE = "http://schema.ogf.org/urf/2003/09/urf"
_STATUS = dict(
    enumerate(("queued", "started", "aborted", "completed", "held", "started", "suspended"), 1)
)
_DOMAIN_LABEL = re.compile(r"[a-zA-Z0-9][a-zA-Z0-9-]*[a-zA-Z0-9]")
_LONGEST_DOMAIN = 255
_WHITE_SPACE = {ord(character): f"&#{ord(character)};" for character in "\t\n\r"}


def usage_records(batches: Iterable[Usage]) -> Iterator[str]:
    """Yield a document in parts, with a record for each job that is not suspect."""
    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    yield f'<UsageRecords xmlns="{_NAMESPACE}" xmlns:urf="{_NAMESPACE}">\n'
    for usage in batches:
        started = usage.jobs["JobStartDate"]
        columns = usage.jobs.columns | {
            "wall": np.where(usage.wall_unknown, np.nan, usage.wall),
            "running": np.where(usage.wall_unknown, np.nan, usage.running),
            "charged": np.where(usage.charge_unknown, np.nan, usage.charged),
            "cores": np.where(usage.cores_unknown, np.nan, np.ceil(usage.cores)),
            "hosts": usage.hosts,
            "user": usage.runs.cpu_seconds("User"),
            "system": usage.runs.cpu_seconds("Sys"),
            "started": np.where(is_date(started), started, np.nan),
            "ended": np.where(usage.jobs.finished(), usage.ended, np.nan),
        }
        believed = (column[~usage.suspect].tolist() for column in columns.values())
        for row in zip(*believed, strict=True):
            elements = filter(None, _elements(dict(zip(columns, row, strict=True))))
            body = "\n    ".join(elements)
            yield f"  <JobUsageRecord>\n    {body}\n  </JobUsageRecord>\n"
    yield "</UsageRecords>\n"


def _elements(job: dict[str, Any]) -> Iterator[str]:
    job_id = job["GlobalJobId"]
    local_id = [_number(job["ClusterId"]), _number(job["ProcId"])]
    yield f'<RecordIdentity urf:recordId="{_text(job_id)}"/>'
    yield _group(
        "JobIdentity",
        _element("GlobalJobId", job_id),
        _element("LocalJobId", ".".join(local_id) if all(local_id) else ""),
    )
    yield _group(
        "UserIdentity",
        _element("LocalUserId", job["Owner"]),
        _element("GlobalUserName", job["User"]),
    )
    yield _element("JobName", job["JobBatchName"])
    yield _element("Charge", _number(job["charged"]), 'urf:unit="seconds"')
    yield _element("Status", _STATUS.get(job["JobStatus"], "unknown"))
    yield _element("TimeDuration", _duration(job["running"]), 'urf:type="running"')
    yield _element("WallDuration", _duration(job["wall"]))
    yield _element("CpuDuration", _duration(job["user"]), 'urf:usageType="user"')
    yield _element("CpuDuration", _duration(job["system"]), 'urf:usageType="system"')
    yield _element("NodeCount", str(math.ceil(job["hosts"])) if job["hosts"] > 1 else "")
    yield _element("Processors", _number(job["cores"]))
    yield _element("EndTime", _instant(job["ended"]))
    yield _element("StartTime", _instant(job["started"]))
    yield _machine("SubmitHost", host_of(schedd_of(job_id)))
    yield _element("ProjectName", job["ProjectName"] or job["AcctGroup"])
    yield _machine("Host", host_of(job["LastRemoteHost"]))
    yield _resource("ExitCode", _number(job["ExitCode"]))
    yield _resource("ExitBySignal", {0: "false", 1: "true"}.get(job["ExitBySignal"], ""))


def _text(value: str) -> str:
    if value.isprintable():
        return escape(value)
    return escape(NOT_XML.sub("\ufffd", value)).translate(_WHITE_SPACE)


def _element(name: str, value: str, attribute: str = "") -> str:
    opening = f"{name} {attribute}" if attribute else name
    return f"<{opening}>{_text(value)}</{name}>" if value else ""


def _group(name: str, *elements: str) -> str:
    return f"<{name}>{''.join(elements)}</{name}>" if any(elements) else ""


def _resource(description: str, value: str) -> str:
    return _element("Resource", value, f'urf:description="{description}"')


def _machine(element: str, name: str) -> str:
    """The schema refuses some real names, such as a.example.org; a Resource takes any text."""
    if len(name) <= _LONGEST_DOMAIN and all(map(_DOMAIN_LABEL.fullmatch, name.split("."))):
        return _element(element, name)
    return _resource(element, name)


def _number(value: float) -> str:
    """Write a number without an exponent, which a duration may not have."""
    return f"{value + 0.0:.3f}".rstrip("0").rstrip(".") if math.isfinite(value) else ""


def _duration(seconds: float) -> str:
    # Validators keep a duration in 64 bits.
    return f"PT{_number(seconds)}S" if 0 <= seconds < 2**53 else ""


def _instant(date: float) -> str:
    return "" if math.isnan(date) else f"{datetime.fromtimestamp(int(date), UTC):%FT%TZ}"
