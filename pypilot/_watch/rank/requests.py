"""Follows the waits and tests of requests. A request is known by its handle, as MPI knows it."""

from typing import Any

from mpi4py import MPI

from pypilot._watch import entries
from pypilot._watch.rank.records import Method, Operation
from pypilot._watch.rank.tracker import Tracker, is_truncation, request_handle_of

_NULL = request_handle_of(MPI.REQUEST_NULL)
_GET_STATUS = MPI.Request.Get_status
# A method takes one request, or else a list, of which it ends any one, some or all.
_ONE, _ANY, _SOME, _ALL = range(4)
SHAPES = {"": _ONE, "any": _ANY, "some": _SOME, "all": _ALL}


class Requests:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._handle_of = request_handle_of
        self._status = MPI.Status()

    def finish(self, method: Method, given: Any, statuses: Any) -> Any:
        """Make a wait or a test. For a method that ends one request, `statuses` is one status."""
        tracker = self._tracker
        if not tracker.requests:
            return method.real(given, statuses)
        try:
            requests = [given] if method.shape == _ONE else [given[n] for n in range(len(given))]
            handles = [self._handle_of(request) for request in requests]
        except (TypeError, LookupError):
            return method.real(given, statuses)
        operations, is_known, needs_status = [], False, False
        for handle in handles:
            if handle != _NULL:
                call = tracker.requests.get(handle)
                operations.append(call)
                if call is not None:
                    is_known, needs_status = True, needs_status or tracker.needs_status(call)
        if not is_known:
            return method.real(given, statuses)
        site = -1 if tracker.serial & 1 else tracker.sites.here()
        if site < 0 or (needs_status and method.shape >= _SOME and not _are_apart(statuses)):
            for request in requests:
                self.lose_track(request)
            return method.real(given, statuses)
        if needs_status and statuses is None:
            statuses = [] if method.shape >= _SOME else self._status

        tracker.site = site
        tracker.enter(method, operations)
        try:
            result = method.real(given, statuses)
        except BaseException as error:
            if method.shape == _ONE and is_truncation(error):
                self._complete(handles[0], statuses)
            elif method.shape == _ALL and isinstance(error, MPI.Exception):
                self._complete_ended(method, requests, handles, statuses, None)
            tracker.fail(error)
            raise
        tracker.leave(self._complete_ended(method, requests, handles, statuses, result))
        return result

    def _complete_ended(
        self, method: Method, requests: list[Any], handles: list[int], statuses: Any, result: Any
    ) -> bool:
        has_found = False
        order: Any = range(len(requests))
        if method.shape == _SOME:
            order = (result[0] if method.is_pickled else result) or ()
        for place, index in enumerate(order):
            if handles[index] != _NULL and not requests[index]:
                status = statuses
                if method.shape >= _SOME and statuses is not None:
                    status = statuses[place] if place < len(statuses) else None
                self._complete(handles[index], status)
                has_found = True
        return has_found

    def _complete(self, handle: int, status: Any) -> None:
        call = self._tracker.requests.pop(handle, None)
        if call is None:
            return
        if status is None and self._tracker.needs_status(call):
            call.communicator.doubt = entries.UNSURE
        else:
            self._tracker.complete(call, status)

    def after_cancel(self, request: Any) -> None:
        """Forget a receive that is cancelled for certain. Any other outcome cannot be followed."""
        tracker, status = self._tracker, MPI.Status()
        call = tracker.requests.get(self._handle_of(request))
        if call is None:
            return
        is_own = not tracker.serial & 1 and tracker.sites.here() >= 0
        if is_own and call.role == entries.RECEIVE and _GET_STATUS(request, status):
            if status.Is_cancelled():
                del tracker.requests[self._handle_of(request)]
                del call.communicator.receives[call]
        else:
            self.lose_track(request)

    def before_free(self, request: Any) -> None:
        call = self._tracker.requests.pop(self._handle_of(request), None)
        if call is not None and call.role == entries.RECEIVE:
            call.communicator.doubt = entries.UNSURE

    def lose_track(self, request: Any) -> None:
        call: Operation | None = self._tracker.requests.pop(self._handle_of(request), None)
        if call is not None:
            call.communicator.doubt = entries.UNSURE


def _are_apart(statuses: Any) -> bool:
    """In `[MPI.Status()] * 4`, each request overwrites the status of the one before."""
    if statuses is None:
        return True
    return type(statuses) is list and len(set(map(id, statuses))) == len(statuses)
