import random
from collections import Counter
from types import SimpleNamespace

from pypilot._farm import repeats


def test_equal_calls_are_counted_alike_in_memory_and_on_disk(monkeypatch):
    monkeypatch.setattr(repeats, "_MOST_IN_MEMORY", 50)
    chance, counts, counter = random.Random(1), Counter(), repeats.Repeats()
    for _ in range(30):
        calls = [str(chance.randrange(200)) for _ in range(chance.randrange(70))]
        expected = []
        for call in calls:
            expected.append(f"{call}-{counts[call]}")
            counts[call] += 1
        assert counter.number(calls, [SimpleNamespace(submission=0)] * len(calls)) == expected
    counter.close()
