"""For type checkers only. Each line that ends in `# wrong` must be refused, and no other."""

from dataclasses import dataclass
from typing import assert_type

import numpy as np
from numpy.typing import NDArray

import pypilot as pi


@dataclass
class Task:
    size: int


def work(index: int, label: str = "") -> None:
    for task in tasks:
        assert_type(task, Task)
        results.send(task.size)
        results.send(task)  # wrong
        print(task.length)  # wrong
    with results.sending("a"):  # wrong
        pass


def lead(scale: float) -> str:
    return str(scale)


def annotated(old: pi.Selector, new: pi.Selector[pi.TypedChannel[int]], q: pi.Queue[Task]) -> None:
    old[old.select()].read("%d")
    assert_type(new[new.select()].receive(), int)
    q.send(Task(1))


pilot = pi.configure()
worker = pilot.process(work, 1)
pilot.process(work, 1, "second", name="other")
pilot.process(lambda: None)
pilot.process(work)  # wrong
pilot.process(work, "one")  # wrong
pilot.process(work, 1, "second", 3)  # wrong
assert_type(pilot.run(lead, 2.0), str | None)
pilot.run(lead)  # wrong

plain = pilot.channel(pi.MAIN, worker)
numbers = pilot.channel(pi.MAIN, worker, "numbers", carries=int)
reals = pilot.channel(pi.MAIN, worker, carries=float)
pairs = pilot.channel(pi.MAIN, worker, carries=tuple[int, str])
rows = pilot.channel(pi.MAIN, worker, carries=NDArray[np.float64])
lists = pilot.channel(pi.MAIN, worker, carries=list[int])
tasks = pilot.queue(pi.MAIN, [worker], carries=Task, capacity=8)
results = pilot.selector([pilot.channel(worker, pi.MAIN, carries=int)])
replies = pilot.selector([pilot.channel(worker, pi.MAIN)])
mixed = pilot.selector([numbers, pairs, plain])
unlike = pilot.selector([reals, lists])
annotated(replies, results, tasks)

numbers.send(1)
reals.send(1)
pairs.send((1, "a"))
rows.send(np.zeros(3))
lists.send([1])
numbers.send("hello")  # wrong
numbers.send(1.5)  # wrong
pairs.send(("a", 1))  # wrong
waves = np.zeros(3, np.complex128)
rows.send(waves)  # wrong
tasks.send(3)  # wrong
with numbers.sending(1), plain.writing("%d", 1), tasks.sending(Task(1)):
    pass
with numbers.sending("a"):  # wrong
    pass

assert_type(numbers.receive(timeout=1), int)
assert_type(pairs.receive(), tuple[int, str])
assert_type(rows.receive(out=np.empty(3)), NDArray[np.float64])
assert_type(list(reals), list[float])
assert_type(list(results.messages()), list[tuple[int, int]])
numbers.receive().upper()  # wrong
text: str = tasks.receive()  # wrong
first, second, third = pairs.receive()  # wrong
for _, count in results.messages():
    len(count)  # wrong
for _, reply in replies.messages("%d"):
    mixed[reply].receive()
    unlike[reply].receive()

numbers.write("%d", 1)  # wrong
tasks.read("%d")  # wrong
plain.send(1)  # wrong
results.messages("%d")  # wrong
replies.messages()  # wrong
