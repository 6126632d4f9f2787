"""The two ways from MAIN to its workers: channels to other ranks, or queues to a thread."""

import contextvars
import functools
import queue
import threading
from typing import TYPE_CHECKING, Any

from pypilot._farm.messages import Batch, Reply, Setup
from pypilot._farm.worker import Worker

if TYPE_CHECKING:
    import pypilot as pi

_KILL_SECONDS = 0.5


class RankLink:
    """Made on every rank, in the configuration phase."""

    def __init__(self, pilot: "pi.Pilot", main: "pi.Process") -> None:
        self.names = [f"worker {rank}" for rank in range(1, pilot.size)]
        self._orders = []
        self._replies = []
        for index, name in enumerate(self.names):
            worker = pilot.process(self._work, index, name=name)
            self._orders.append(pilot.channel(main, worker, name=f"tasks {index + 1}"))
            self._replies.append(pilot.channel(worker, main, name=f"results {index + 1}"))
        self._ready = pilot.selector(self._replies, name="results")

    def send(self, worker: int, order: Setup | Batch) -> None:
        self._orders[worker].write("%o", order)

    def receive(self, timeout: float) -> tuple[int, Reply] | None:
        try:
            worker = self._ready.select(timeout) if timeout > 0 else self._ready.try_select()
        except TimeoutError:
            return None
        return None if worker is None else (worker, self._replies[worker].read("%o"))

    def close(self) -> None:
        for channel in self._orders:
            channel.close()

    def abandon(self) -> bool:
        """Say whether busy workers could be left behind. Only the job's end stops a rank."""
        return False

    def _work(self, index: int) -> None:
        worker = Worker(lambda reply: self._replies[index].write("%o", reply))
        worker.serve(self._orders[index].messages("%o"))


class ThreadLink:
    """With one process, the one worker is a thread, and all else is as it is on ranks."""

    def __init__(self) -> None:
        self.names = ["MAIN"]
        self._orders = queue.Queue[Any]()
        self._replies = queue.Queue[Reply | None]()
        self._worker = Worker(self._replies.put)
        self._failure: BaseException | None = None
        # On ranks, tasks have the script's `decimal` and `np.seterr` settings. So they do here.
        work = functools.partial(contextvars.copy_context().run, self._work)
        self._thread = threading.Thread(target=work, name="pypilot worker", daemon=True)
        self._thread.start()

    def is_own_thread(self) -> bool:
        return threading.current_thread() is self._thread

    def send(self, worker: int, order: Setup | Batch) -> None:
        self._orders.put(order)

    def receive(self, timeout: float) -> tuple[int, Reply] | None:
        try:
            reply = self._replies.get(timeout=max(0.0, timeout))
        except queue.Empty:
            return None
        if reply is None:
            assert self._failure is not None
            raise self._failure
        return 0, reply

    def close(self) -> None:
        self._orders.put(None)
        self._thread.join()

    def abandon(self) -> bool:
        self._orders.put(None)
        self._worker.abandon()
        self._thread.join(_KILL_SECONDS)
        return True

    def _work(self) -> None:
        try:
            self._worker.serve(iter(self._orders.get, None))
        except BaseException as error:
            self._failure = error
            self._replies.put(None)
