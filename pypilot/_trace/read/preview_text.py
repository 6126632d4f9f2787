"""Turns the previews stored with calls into text."""

import struct

import numpy as np

from pypilot._base.subject import QUEUE
from pypilot._trace.format import PREVIEW_SIZE, READS, REPEATS, Outcome
from pypilot._trace.previews import text_of
from pypilot._trace.read.model import Integers, Trace, groups


def preview_texts(trace: Trace) -> tuple[list[str], Integers]:
    """Return the distinct previews, the empty one first, and each call's index among them."""
    calls = trace.calls
    texts = {"": 0}
    index = np.zeros(len(calls), np.int64)
    for number, rows in groups(calls.site):
        site = trace.sites[number]
        if trace.kind_of(site) == QUEUE and site.call in READS:
            continue
        if site.is_poll:
            rows = rows[calls.outcome[rows] == Outcome.NOTHING]
        raw = calls.preview[rows].tobytes()
        if site.is_poll:
            padded = f"{REPEATS.format}{PREVIEW_SIZE - REPEATS.size}x"
            found = [_repeats(count) for count, _ in struct.iter_unpack(padded, raw)]
        elif site.numbers:
            padded = f"<{site.numbers}{PREVIEW_SIZE - struct.calcsize(site.numbers)}x"
            found = [", ".join(map(repr, values)) for values in struct.iter_unpack(padded, raw)]
        elif raw.count(0) < len(raw):
            stored = struct.iter_unpack(f"{PREVIEW_SIZE}s", raw)
            found = [text_of(text) for (text,) in stored]
        else:
            continue
        index[rows] = [texts.setdefault(text, len(texts)) for text in found]
    return list(texts), index


def polling_times(trace: Trace) -> Integers:
    """Return, for each poll that found nothing, how long it went on being repeated."""
    calls = trace.calls
    polls = trace.per_call(lambda site: site.is_poll, bool) & (calls.outcome == Outcome.NOTHING)
    times = np.zeros(len(calls), np.int64)
    times[polls] = calls.preview[polls].view("<i8").reshape(-1, PREVIEW_SIZE // 8)[:, 1]
    return np.clip(times, 0, trace.duration)


def _repeats(count: int) -> str:
    return f"asked {count + 1:,} times" if count else ""
