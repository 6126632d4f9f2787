"""The two ways from MAIN to its workers: channels to other ranks, or queues to threads."""

import contextvars
import queue
import threading
import time
from functools import partial
from typing import TYPE_CHECKING, Any

from pypilot._farm.thread_pools import Home
from pypilot._farm.worker import Worker

if TYPE_CHECKING:
    import pypilot as pi

_KILL_SECONDS = 0.5


class RankLink:
    """Made on every rank, in the configuration phase. Its workers serve one farm after another."""

    # For this, a report advises a run on one process in place of a simulation.
    serves_a_farm = True

    def __init__(self, pilot: "pi.Pilot", main: "pi.Process") -> None:
        self.names = [f"worker {rank}" for rank in range(1, pilot.size)]
        self._homes: list[Home] = []
        self._orders = []
        self._replies = []
        for index, name in enumerate(self.names):
            worker = pilot.process(self._work, index, name=name)
            self._orders.append(pilot.channel(main, worker, name=f"tasks {index + 1}"))
            self._replies.append(pilot.channel(worker, main, name=f"results {index + 1}"))
        self._ready = pilot.selector(self._replies, name="results")

    def homes(self) -> list[Home]:
        self._homes = self._homes or [channel.read("%o") for channel in self._replies]
        return self._homes

    def send(self, worker: int, message: object) -> None:
        self._orders[worker].write("%o", message)

    def receive(self, timeout: float) -> tuple[int, Any] | None:
        try:
            worker = self._ready.select(timeout) if timeout > 0 else self._ready.try_select()
        except TimeoutError:
            return None
        return None if worker is None else (worker, self._replies[worker].read("%o"))

    def close(self) -> None:
        self.homes()  # or they would be left unread
        for channel in self._orders:
            channel.close()

    def abandon(self) -> bool:
        """Say whether busy workers could be left behind. Only the job's end stops a rank."""
        return False

    def _work(self, index: int) -> None:
        send, orders = partial(self._replies[index].write, "%o"), self._orders[index]
        send(Home.here())
        for setup in orders.messages("%o"):
            Worker(send, partial(orders.read, "%o")).serve(setup)


class ThreadLink:
    """With one process, each worker is a thread, and all else is as it is on ranks."""

    def __init__(self, count: int) -> None:
        self.names = [f"worker {n + 1}" for n in range(count)] if count > 1 else ["MAIN"]
        self._orders = [queue.Queue[Any]() for _ in self.names]
        # Not a SimpleQueue: in Python 3.11 its `get` can turn a short timeout into none at all.
        self._replies = queue.Queue[tuple[int, Any] | BaseException]()
        self._workers: dict[threading.Thread, Worker] = {}

    def homes(self) -> list[Home]:
        return [Home.here()] * len(self.names)

    def start(self) -> None:
        for index, orders in enumerate(self._orders):
            worker = Worker(partial(self._reply, index), orders.get)
            # On ranks, tasks have the script's `decimal` and `np.seterr` settings. So they do here.
            work = partial(contextvars.copy_context().run, self._work, worker, orders)
            thread = threading.Thread(target=work, name="pypilot worker", daemon=True)
            self._workers[thread] = worker
            thread.start()

    def is_own_thread(self) -> bool:
        return threading.current_thread() in self._workers

    def send(self, worker: int, message: object) -> None:
        self._orders[worker].put(message)

    def receive(self, timeout: float) -> tuple[int, Any] | None:
        try:
            reply = self._replies.get(timeout=max(0.0, timeout))
        except queue.Empty:
            return None
        if isinstance(reply, BaseException):
            raise reply
        return reply

    def abandon(self) -> bool:
        for orders, worker in zip(self._orders, self._workers.values(), strict=False):
            orders.put(None)
            worker.abandon()
        deadline = time.monotonic() + _KILL_SECONDS
        for thread in self._workers:
            thread.join(deadline - time.monotonic())
        return True

    def _reply(self, worker: int, message: object) -> None:
        self._replies.put((worker, message))

    def _work(self, worker: Worker, orders: queue.Queue[Any]) -> None:
        try:
            if (setup := orders.get()) is not None:
                worker.serve(setup)
        except BaseException as error:
            self._replies.put(error)
