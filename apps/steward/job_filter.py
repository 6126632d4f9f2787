"""Which of HTCondor's jobs a wrapper measures."""

import fnmatch
import getpass
import os
import random
import re
import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pypilot_apps.common.blocks import read_text

_LARGEST_AD = 2**24
_ATTRIBUTE = re.compile(r'^(\w+)\s*=\s*"?(.*?)"?\s*$', re.MULTILINE)


class JobFilter(NamedTuple):
    users: Sequence[str] = ()
    executables: Sequence[str] = ()
    percent: float = 100.0
    skip_restarted: bool = False

    def picks(self, program: str, ad: Mapping[str, str]) -> bool:
        if self.users and not _matches([ad.get("owner") or getpass.getuser()], self.users):
            return False
        # HTCondor may have renamed the program on its way here. The ad has the user's name for it.
        paths = [program, ad.get("cmd", program)]
        if self.executables and not _matches(
            [*paths, *map(os.path.basename, paths)], self.executables
        ):
            return False
        if self.skip_restarted and _restarted(ad):
            return False
        # The choice depends on the job's id, so that it is the same after a restart.
        name = ad.get("globaljobid")
        draw = zlib.crc32(name.encode()) / 2**32 if name else random.random()
        return draw < self.percent / 100


def read_job_ad(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the job's attributes by lower-case name; none outside HTCondor."""
    path = environment.get("_CONDOR_JOB_AD")
    text = read_text(path, _LARGEST_AD) if path else ""
    return {name.lower(): value for name, value in _ATTRIBUTE.findall(text)}


def _matches(names: Sequence[str], patterns: Sequence[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for name in names for pattern in patterns)


def _restarted(ad: Mapping[str, str]) -> bool:
    """Whether the job ran before.

    `NumJobStarts` may or may not count this start yet, so 1 proves nothing. `JobLastStartDate`
    is the start before this one.
    """

    def number(name: str) -> int:
        return int(ad[name]) if ad.get(name, "").isdecimal() else 0

    return number("numjobstarts") > 1 or number("numrestarts") > 0 or number("joblaststartdate") > 0
