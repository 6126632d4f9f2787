"""A farm's worker: runs each batch in its own process or in its child, as the tasks need."""

import contextlib
from functools import partial
from typing import TYPE_CHECKING

from pypilot._farm.messages import Order, Setup
from pypilot._farm.runner import Runner
from pypilot._farm.team_tasks import take_part
from pypilot._pool import worker
from pypilot._pool.placement import NO_GRANT, Grant
from pypilot._shipping.buffers import BufferCache
from pypilot._shipping.surroundings import Origin

if TYPE_CHECKING:
    from pypilot._farm.isolation import IsolatedRunner


class FarmWorker(worker.Runner):
    def __init__(self, post: worker.Post, setup: Setup) -> None:
        self._post, setup = post, setup._replace(seat=post.seat)
        self._cache = BufferCache(post.send, post.receive)
        self._undo = contextlib.ExitStack()
        self._undo.callback(self._cache.clear)
        self._order = Order(None, [], [], setup.settings.limits)
        if setup.initializer:
            self._update_buffers(setup.initializer)
        # A runner changes the process, and a child must begin as the process was.
        self._for_child = setup._replace(origin=setup.origin or Origin.now())
        self._own: Runner | None = None
        self._child: IsolatedRunner | None = None
        self._active: Runner | IsolatedRunner
        if setup.settings.limits.isolate:
            self._active = self._isolated(NO_GRANT)
        else:
            self._active = self._own = Runner(setup, self._cache, post.tell)
            self._undo.callback(self._own.close)
        self.problem = self._active.broken.summary if self._active.broken else ""

    def prepare(self, context: Order | None, grant: Grant) -> None:
        """With no order, the last one holds."""
        self._grant = grant
        if context:
            self._update_buffers(context)
            self._order = context if context.recipe else context._replace(recipe=self._order.recipe)

    def run_batch(self, batch: worker.Batch) -> None:
        order, grant, own = self._order, self._grant, self._own
        if order.limits.hides_gpus:
            grant = grant._replace(devices=("",))  # which makes the variable empty
        if own and not order.limits.isolate and own.can_run(order, grant):
            self._active = own
        else:
            self._active = self._isolated(grant)
        if teamwork := self._post.teamwork:
            run = partial(self._active.run_batch, batch, order, grant)
            return take_part(self._post, teamwork, batch, run, own.file_watch() if own else None)
        self._active.run_batch(batch, order, grant)

    def stop(self) -> bool:
        if self._own and (teamwork := self._post.teamwork):
            teamwork.doom()
            return self._own.stop(teamwork.unlocked)
        return self._active.stop()

    def abandon(self) -> None:
        if self._child:
            self._child.kill()

    def close(self) -> None:
        self._undo.close()

    def _update_buffers(self, order: Order) -> None:
        if order.addresses or order.forget:
            with self._post.lock:
                self._cache.refresh(order.addresses, order.forget)
            if order.forget and self._child:
                self._child.forgotten += order.forget

    def _isolated(self, grant: Grant) -> "IsolatedRunner":
        if self._child is None:
            from pypilot._farm.isolation import IsolatedRunner

            limits = self._order.limits
            self._child = IsolatedRunner(self._for_child, self._cache, self._post, limits, grant)
            self._undo.callback(self._child.close)
        return self._child
