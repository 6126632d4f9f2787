"""Writes a made-up job_events table that reads, and compresses, like Google's."""

import base64
import functools
import gzip
import os
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pypilot.progress import LoadProgress
from pypilot_apps.common.errors import InputError
from pypilot_apps.gtrace.parts import PART_NAME

_MOST_PARTS = 500
_ROWS_A_PART = 4000
_MICROSECONDS_A_ROW = 1_245_000  # the real table's rows span 29 days
_FIRST_JOB = 6_250_000_000
_USERS = 600
_FAMILIAR_NAMES = 2000
_NEW_NAME_CHANCES = (0.7, 0.42)
_MEAN_LIFE_MICROSECONDS = 150e6
# The event types that a job goes through, and how common each such life is.
_LIVES = {
    (0, 1, 4): 5700,
    (0, 1, 5): 4000,
    (0, 1, 3): 150,
    (0, 5): 100,
    (0, 1, 2, 0, 1, 4): 20,
    (0, 7, 1, 4): 10,
    (0, 1, 8, 5): 15,
    (0, 1, 6): 5,
}


def write_sample(folder: Path, rows: int, seed: int, progress: bool | None = None) -> int:
    """Write `rows` rows as compressed parts, and return how many parts that took."""
    parts = min(_MOST_PARTS, -(-rows // _ROWS_A_PART))
    chance = random.Random(seed)
    weights = [chance.lognormvariate(0, 0.3) for _ in range(parts)]
    sizes = [int(rows * weight / sum(weights)) for weight in weights]
    sizes[0] += rows - sum(sizes)
    users = [_hash(chance) for _ in range(_USERS)]
    names = [_hash(chance) for _ in range(_FAMILIAR_NAMES)]

    def write_part(part: int) -> None:
        before = sum(sizes[:part])
        text = _rows(random.Random(f"{seed} {part}"), before, sizes[part], users, names)
        path = folder / f"part-{part:05}-of-{_MOST_PARTS:05}.csv.gz"
        path.write_bytes(gzip.compress(text.encode(), compresslevel=6, mtime=0))

    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(map(PART_NAME.fullmatch, os.listdir(folder))):
            raise InputError("this folder already holds parts; name a new one", str(folder))
        # Compression is most of the work, and it lets other threads run.
        with (
            ThreadPoolExecutor(4) as pool,
            LoadProgress("gtrace: writing", parts, progress) as meter,
        ):
            for _ in pool.map(write_part, range(parts)):
                meter.advance(1)
    except OSError as error:
        raise InputError(f"cannot write here: {error.strerror}", str(folder)) from None
    return parts


def _rows(chance: random.Random, before: int, rows: int, users: list[str], names: list[str]) -> str:
    events: list[tuple[int, str]] = []
    began = before * _MICROSECONDS_A_ROW
    job = _FIRST_JOB + before * 100
    pick = functools.partial(_favourite, chance)
    for life in chance.choices(list(_LIVES), list(_LIVES.values()), k=rows // 2 + 1):
        if len(events) >= rows:
            break
        job += chance.randrange(1, 200)
        began += int(chance.expovariate(1 / (3 * _MICROSECONDS_A_ROW)))
        name, logical_name = (
            _hash(chance) if chance.random() < new else pick(names) for new in _NEW_NAME_CHANCES
        )
        rest = f"{pick(users)},{chance.randrange(4)},{name},{logical_name}\n"
        time = began
        for event in life:
            wait = 2e6 if event < 2 else _MEAN_LIFE_MICROSECONDS
            time += int(chance.expovariate(1 / wait))
            events.append((time, f"{time},,{job},{event},{rest}"))
    return "".join(row for _, row in sorted(events[:rows]))


def _favourite(chance: random.Random, choices: list[str]) -> str:
    """Pick with a strong taste for the first few, as real users and job names recur."""
    return choices[int(len(choices) ** chance.random()) - 1]


def _hash(chance: random.Random) -> str:
    return base64.b64encode(chance.randbytes(32)).decode()
