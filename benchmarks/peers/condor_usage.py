"""The totals of `condor-report usage HISTORY`, by a plain loop that splits every line."""

import json
import sys

FIGURES = "jobs removed restarted running_seconds core_seconds charged_seconds suspect".split()  # noqa: SIM905


def figures(ad):
    wall = float(ad["RemoteWallClockTime"])
    running = wall - float(ad["CumulativeSuspensionTime"])
    cores = int(ad.get("CpusProvisioned") or ad.get("RequestCpus") or 1)
    charged = 0
    if ad["JobStatus"].strip() == "4":
        charged = int(ad["CompletionDate"]) - int(ad["JobCurrentStartDate"])
    existed = int(ad["EnteredCurrentStatus"]) - int(ad["QDate"])
    suspect = min(running, charged) < 0 or max(wall, charged) > existed
    seconds = (0, 0, 0) if suspect else (running, running * cores, charged)
    return 1, int(ad["JobStatus"]) == 3, int(ad["NumJobStarts"]) > 1, *seconds, suspect


def main(path):
    jobs = {}
    ad = {}
    with open(path, encoding="utf-8") as lines:
        for line in lines:
            name, _, value = line.partition(" = ")
            if name == "*** Offset":
                jobs[ad["GlobalJobId"]] = figures(ad)
                ad = {}
            else:
                ad[name] = value
    sums = map(sum, zip(*jobs.values(), strict=True))
    print(json.dumps({"total": dict(zip(FIGURES, sums, strict=True))}))


if __name__ == "__main__":
    main(sys.argv[1])
