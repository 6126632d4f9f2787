"""Recognises the files that are given in place of a history or a ShadowLog, to say what to do."""

import re

UNDER_A_TITLE = "JSON or XML with other text above it; delete that text"
_OTHER_KINDS = {
    rb"""\d{3} \(\d+\.\d+\.\d+\) |[\[{<](?s:.{0,4000}?)"EventTypeNumber\"""": (
        "a job event log (a submit file's `log`); `condor_history -long` prints the ads of its "
        "jobs, and `condor_userlog` sums up such a log"
    ),
    rb"(?=.*\bJobID(?:Raw)?\b).*\b(?:State|Elapsed|AllocCPUS)\b": (
        "the output of Slurm's sacct; only HTCondor's files are read, and `sreport` sums up Slurm's"
    ),
    rb"(?:-- Schedd.*\s+)?(?:ID +OWNER|OWNER +BATCH_NAME) +SUBMITTED": (
        "the table that condor_history or condor_q prints; add -long to that command"
    ),
    rb'[^\[{<](?s:.{0,1000}?)\n(?:\[\s*)?(?:\{\s*"\w+":|<\?xml|<classads>)': UNDER_A_TITLE,
}
HISTORY = (
    rb"(?s:.*?)(?m:^)GlobalJobId = ",
    "a job history; give it to `condor-report usage`",
)
SHADOW_LOG = (
    rb"\d(?s:.*?)(?:\*\* condor_shadow|\): Request to run )",
    "a ShadowLog; give it to `condor-report hosts`",
)


def other_kind(start: bytes, sibling: tuple[bytes, str]) -> str | None:
    """Describe a file that starts so, if it is the other report's `sibling` or of a known kind."""
    kinds = (*_OTHER_KINDS.items(), sibling)
    top = start.lstrip()[: 1 << 14]
    return next((kind for pattern, kind in kinds if re.match(pattern, top)), None)
