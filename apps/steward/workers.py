"""Those who run the tasks: the other ranks under a launcher, and threads without one.

Unlike a farm, MAIN chooses the worker, since a task may start only on a host with room for it.
Threads are enough because a command runs, and is measured, in processes of its own.
"""

import contextlib
import functools
import queue
import threading
from collections.abc import Callable, Iterable
from typing import Protocol

import pypilot as pi
from pypilot.measure import Supervisor

from .execution import Order, Result, run_group
from .hosts import Host, this_host
from .printing import Printer

_CLOSING_SECONDS = 1.0


class Workers(Protocol):
    def open(self) -> list[Host]:
        """Return each worker's host. Call this first, once."""

    def send(self, worker: int, order: Order) -> None:
        """Give an idle worker its next tasks."""

    def receive(self, timeout: float) -> tuple[int, list[Result]] | None:
        """Wait up to `timeout` seconds for a worker that has finished its order."""

    def close(self) -> None:
        """Wait for the workers that are still busy, and let all of them go."""


def name_of(worker: int) -> str:
    return f"worker {worker + 1}"


class Ranks:
    """Make this on every rank, while configuring."""

    def __init__(self, pilot: pi.Pilot) -> None:
        processes = [
            pilot.process(self._work, worker, name=name_of(worker))
            for worker in range(pilot.size - 1)
        ]
        self._hosts = pilot.gatherer(processes, pi.MAIN, name="hosts")
        self._orders = [pilot.channel(pi.MAIN, p, name=f"tasks of {p.name}") for p in processes]
        results = [pilot.channel(p, pi.MAIN, name=f"results of {p.name}") for p in processes]
        self._results = pilot.selector(results, name="results")
        self._busy: set[int] = set()
        self._printer = Printer()

    def open(self) -> list[Host]:
        hosts: list[Host] = self._hosts.gather("%o")
        return hosts

    def send(self, worker: int, order: Order) -> None:
        self._orders[worker].write("%o", order)
        self._busy.add(worker)

    def receive(self, timeout: float) -> tuple[int, list[Result]] | None:
        try:
            worker = self._results.select(timeout)
        except TimeoutError:
            return None
        # A launcher would mix the lines of several ranks, so MAIN prints them all.
        if isinstance(reply := self._results[worker].read("%o"), bytes):
            self._printer.print(reply)
            return None
        self._busy.remove(worker)
        return worker, reply

    def close(self) -> None:
        while self._busy:
            with contextlib.suppress(OSError):
                self.receive(_CLOSING_SECONDS)
        for channel in self._orders:
            channel.close()

    def _work(self, worker: int) -> None:
        self._hosts.write("%o", this_host())
        orders = self._orders[worker].messages("%o")
        reply = functools.partial(self._results[worker].write, "%o")
        _serve(orders, reply, reply)


class Threads:
    def __init__(self, count: int) -> None:
        self._count = count
        self._printer = Printer()
        self._threads: dict[int, tuple[threading.Thread, queue.Queue[Order | None]]] = {}
        # Not a SimpleQueue, whose `get` can block for ever on a very short timeout in Python 3.11.
        self._results: queue.Queue[tuple[int, list[Result]] | Exception] = queue.Queue()

    def open(self) -> list[Host]:
        return [this_host()] * self._count

    def send(self, worker: int, order: Order) -> None:
        if worker not in self._threads:
            orders: queue.Queue[Order | None] = queue.Queue()
            thread = threading.Thread(target=self._work, args=(worker, orders), daemon=True)
            thread.start()
            self._threads[worker] = thread, orders
        self._threads[worker][1].put(order)

    def receive(self, timeout: float) -> tuple[int, list[Result]] | None:
        try:
            reply = self._results.get(timeout=timeout)
        except queue.Empty:
            return None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def close(self) -> None:
        for _, orders in self._threads.values():
            orders.put(None)
        for thread, _ in self._threads.values():
            thread.join()

    def _work(self, worker: int, orders: queue.Queue[Order | None]) -> None:
        try:
            _serve(
                iter(orders.get, None),
                lambda results: self._results.put((worker, results)),
                self._printer.print,
            )
        except Exception as error:
            self._results.put(error)


def _serve(
    orders: Iterable[Order], reply: Callable[[list[Result]], None], show: Callable[[bytes], None]
) -> None:
    with Supervisor() as supervisor:
        for order in orders:
            reply(run_group(order, supervisor, show))
