"""condor-report against a grep | awk pipeline and a plain Python loop, on made-up files.

The files have the proportions of those that HTCondor 23 writes: an accepted request in every
1.1 kB of ShadowLog, and 3.2 kB and some 115 attributes in an ad.
"""

import functools
import json
import random
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import harness
from benchmarks.peers.condor_usage import FIGURES

LOG_BYTES = 400_000_000
ADS = 100_000
PEERS = Path(__file__).parent / "peers"
REPORT = harness.BIN / "condor-report"

SITES = ("compute-{}-{}.local", "cabinet-4-{}-{}.t2.example.edu", "node{}r{}.grid.example.org")
CHATTER = (
    "******************************************************",
    "** condor_shadow (CONDOR_SHADOW) STARTING UP",
    "** /usr/sbin/condor_shadow",
    "** SubsystemInfo: name=SHADOW type=SHADOW(5) class=DAEMON(1)",
    "** Configuration: subsystem:SHADOW local:<NONE> class:DAEMON",
    "Using config source: /etc/condor/condor_config",
    "config Macros = 71, Sorted = 71, StringBytes = 1804, TablesBytes = 1184",
    "Daemon Log is logging: D_ALWAYS D_ERROR D_STATUS",
)
# Names that begin like the ones a report wants cost it the most, so they are well represented.
OTHER_ATTRIBUTES = [
    stem + ending
    for stem in (
        *("Activation", "Block", "Bytes", "Committed", "Cumulative", "Disk", "Image", "Job"),
        *("JobCurrent", "Last", "LastRemote", "Machine", "Memory", "Num", "Recent", "Remote"),
        *("Request", "Stats", "Total", "Transfer"),
    )
    for ending in ("Count", "Duration", "SizeKbytes", "SlotTime", "StarterUsage")
]


def made_up(name: str, parts: Callable[[random.Random], Iterator[str]]) -> Path:
    path = harness.SCRATCH / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        with partial.open("w") as file:
            file.writelines(parts(random.Random(1)))
        partial.rename(path)
    return path


def slot_name(rng: random.Random) -> str:
    if rng.random() < 0.5:
        return f"slot1_{rng.randrange(1, 17)}@tux-{rng.randrange(200)}.cs.example.edu"
    glide_in = rng.randrange(5000)
    host = SITES[glide_in % 3].format(glide_in % 20, glide_in % 47)
    return f"slot1_{rng.randrange(1, 9)}@glidein_{glide_in}_{glide_in * 7919}@{host}"


def shadow_log(rng: random.Random) -> Iterator[str]:
    written = job = 0
    while written < LOG_BYTES:
        job += 1
        now = f"03/{job // 86400 + 1:02}/26 {job // 3600 % 24:02}:{job // 60 % 60:02}:{job % 60:02}"
        shadow = f"({job}.0) ({job % 30000}):"
        name = slot_name(rng)
        ip = f"10.0.{job % 251}.{job % 241}"
        address = f"<{ip}:9618?addrs={ip}-9618&alias={name.rpartition('@')[2]}&noUDP&sock=startd_1>"
        lines = (
            *CHATTER,
            f"Initializing a VANILLA shadow for job {job}.0",
            f"{shadow} Request to run on {name} {address} was "
            + ("ACCEPTED" if job % 50 else "REFUSED"),
            f"{shadow} File transfer completed successfully.",
            f"{shadow} Job {job}.0 terminated: exited with status 0",
            f"{shadow} **** condor_shadow (condor_SHADOW) EXITING WITH STATUS 115",
        )
        text = "".join(f"{now} {line}\n" for line in lines)
        written += len(text)
        yield text


def history(rng: random.Random) -> Iterator[str]:
    fixed = {name: rng.randrange(10**6) for name in OTHER_ATTRIBUTES}
    fixed["Requirements"] = " && ".join(['(TARGET.Arch == "X86_64")'] * 8)
    fixed["Environment"] = '"PATH=/usr/local/bin:/usr/bin:/bin HOME=/home/user LANG=C.UTF-8"'
    lines = [f"{name} = {value}\n" for name, value in fixed.items()]
    for job in range(ADS):
        submitted = 1_772_000_000 + 30 * job
        started = submitted + rng.randrange(3600)
        ended = started + rng.randrange(1, 50_000)
        removed, restarted = rng.random() < 0.1, rng.random() < 0.1
        owner = f'"user{rng.randrange(200)}"'
        ad = {
            "ClusterId": job,
            "CompletionDate": 0 if removed else ended,
            "CpusProvisioned": rng.choice((1, 1, 2, 8)),
            "CumulativeSuspensionTime": rng.choice((0, 0, 0, 9)),
            "EnteredCurrentStatus": ended,
            "GlobalJobId": f'"submit-{job % 3}.example.edu#{job}.0#{submitted}"',
            "JobCurrentStartDate": started,
            "JobFinishedHookDone": ended,
            "JobStatus": 3 if removed else 4,
            "LastRemoteHost": f'"{slot_name(rng)}"',
            "NumJobStarts": 1 + restarted,
            "Owner": owner,
            "ProcId": 0,
            "QDate": submitted,
            "RemoteWallClockTime": float(ended - (submitted if restarted else started)),
            "RequestCpus": 1,
        }
        yield "".join(sorted([*lines, *(f"{name} = {value}\n" for name, value in ad.items())]))
        yield f"*** Offset = 0 ClusterId = {job} ProcId = 0 Owner = {owner} CompletionDate = 0\n"


def totals(command: list[object], ranks: int | None = None) -> harness.Sample:
    sample = harness.run(command, ranks=ranks)
    figures = json.loads(str(sample.answer))["total"]
    return harness.Sample(sample.seconds, {name: figures[name] for name in FIGURES})


def main() -> None:
    parallel = f"condor-report, {harness.CORES} processes"
    log = made_up("ShadowLog", shadow_log)
    hosts = functools.partial(harness.run, [REPORT, "hosts", log])
    harness.compare(
        f"condor-report hosts, {LOG_BYTES // 10**6} MB (target: below 1 on all cores)",
        {
            "LC_ALL=C grep | awk": lambda: harness.run(["sh", PEERS / "condor_hosts.sh", log]),
            "condor-report, serial": hosts,
            parallel: functools.partial(hosts, ranks=harness.CORES),
        },
        repeats=21,
    )
    ads = made_up("history", history)
    usage = functools.partial(totals, [REPORT, "usage", "--json", ads])
    harness.compare(
        f"condor-report usage, {ADS:,} ads (target: 0.25 or below)",
        {
            "plain Python loop": lambda: totals([sys.executable, PEERS / "condor_usage.py", ads]),
            "condor-report, serial": usage,
            parallel: functools.partial(usage, harness.CORES),
        },
    )
