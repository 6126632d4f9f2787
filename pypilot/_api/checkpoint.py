"""A team's checkpoint: a folder with a pickle for each member, and an index that names them.

The pickles of one save go into one of two slots, and never into the one that the index names. Once
all are on disk, member 0 replaces the index in one rename. So a kill at any moment leaves the old
checkpoint or the new one, whole. Whatever fails on one member is raised on all.

The index also says whose checkpoint it is, in terms that a restart or a retry does not change.
"""

import contextlib
import json
import os
import pickle
import re
from collections.abc import Callable, Iterator
from typing import IO, Any

import xxhash

from pypilot._api.graph import Graph
from pypilot._base.errors import FormatError, PilotError
from pypilot._base.quoting import clipped, shown
from pypilot._format import copied_classes
from pypilot._protocol.team import moves
from pypilot._protocol.team.member import Member
from pypilot._protocol.team.signature import Signature

FORMAT = 1
_KIND = "pypilot checkpoint"
_INDEX, _LOCK = "checkpoint.json", "checkpoint.lock"
_SLOTS = ("a", "b")
_PICKLE = re.compile(r"member-(\d+)\.([ab])\.pickle")
_CHUNK = 1024 * 1024


def checked_path(path: Any) -> str:
    try:
        text = os.fsdecode(path)
    except TypeError:
        text = ""
    if not text or "\0" in text:
        raise PilotError(f"a checkpoint's path names a folder, which {shown(path)} does not.")
    return os.path.normpath(text) if ".." not in text else text


def save(member: Member, signature: Signature, path: str, state: Any, graph: Graph) -> None:
    call = _Call(member, signature, path, "saved")
    with contextlib.ExitStack() as lock:
        slot = call.from_first(lambda: _free_slot(path, lock, _owner(member, graph)))
        digests = call.to_first(lambda: _write(path, member.index, slot, state))
        call.from_first(lambda: _commit(path, slot, _raised(digests), _owner(member, graph)))
        # Member 0 does not see a disk that belongs to another host.
        with contextlib.suppress(OSError):
            os.remove(_pickle_of(path, member.index, _other(slot)))


def load(member: Member, signature: Signature, path: str, default: Any, graph: Graph) -> Any:
    call = _Call(member, signature, path, "loaded")
    index = call.from_first(lambda: _index_for(path, member, _owner(member, graph)))
    if index is None:
        return default
    slot, digest, states = index["slot"], index["digests"][member.index], []
    outcomes = call.to_first(lambda: states.append(_read(path, member.index, slot, digest)))
    call.from_first(lambda: _raised(outcomes) and None)
    return states[0]


class _Call:
    def __init__(self, member: Member, signature: Signature, path: str, done: str) -> None:
        self._member, self._signature = member, signature
        self._heading = f"the checkpoint {path} was not {done}"

    def from_first(self, work: Callable[[], Any]) -> Any:
        """Return on every member what the work returns on member 0, or raise its error."""
        outcome = self._attempt(work) if self._member.index == 0 else None
        return _raised([moves.broadcast(self._member, self._signature, outcome, 0, None)])[0]

    def to_first(self, work: Callable[[], Any]) -> list[Any]:
        """Return on member 0 what the work returns on each member, or its error."""
        return moves.gather(self._member, self._signature, self._attempt(work), 0) or []

    def _attempt(self, work: Callable[[], Any]) -> Any:
        try:
            return work()
        except PilotError as error:
            return error
        except (OSError, _Refusal) as problem:
            name = self._member.name_at(self._member.index)
            kind = FormatError if isinstance(problem, _Unpicklable) else PilotError
            return kind(f"{self._heading}: on {name}, {problem}")


class _Refusal(Exception):
    """The text says what is wrong, and what to do."""


class _Unpicklable(_Refusal):
    pass


def _raised(outcomes: list[Any]) -> list[Any]:
    for outcome in outcomes:
        if isinstance(outcome, PilotError):
            raise outcome
    return outcomes


def _pickle_of(path: str, index: int, slot: str) -> str:
    return os.path.join(path, f"member-{index}.{slot}.pickle")


def _other(slot: str) -> str:
    return _SLOTS[1 - _SLOTS.index(slot)]


def _index_of(path: str) -> dict[str, Any] | None:
    name = os.path.join(path, _INDEX)
    try:
        with open(name, "rb") as file:
            index = json.load(file)
    except FileNotFoundError:
        return None
    except NotADirectoryError:
        raise _Refusal(
            "a file is in its place, and a checkpoint is a folder. Give another path."
        ) from None
    except (ValueError, RecursionError):
        index = None
    if isinstance(index, dict) and index.get("kind") == _KIND:
        if index.get("format") != FORMAT:
            raise _Refusal(
                f"it has format {shown(index.get('format'))}, and this pypilot reads format "
                f"{FORMAT}. Upgrade pypilot."
            )
        if index.get("slot") in _SLOTS and isinstance(index.get("digests"), list):
            return index
    raise _Refusal(f"{name} is damaged, or is not pypilot's. Restore it, or give another path.")


def _owner(member: Member, graph: Graph) -> str:
    """A task may run on any workers, so there the members count by their index in its team."""
    if graph.task is None:
        return f"the ranks {list(member.ranks)}"
    task, ranks = graph.task
    indices = {rank: index for index, rank in enumerate(ranks)}
    return f"the members {[indices[rank] for rank in member.ranks]} of {task}"


def _require_own(index: dict[str, Any] | None, owner: str) -> None:
    if index and (saver := index.get("team", owner)) != owner:
        raise _Refusal(
            f"another team has saved it: {clipped(saver)}, and not {clipped(owner)}. Give each "
            "team and each task its own path, or remove the folder to begin afresh. To hand it "
            f'over on purpose, delete the line "team" from its {_INDEX}.'
        )


def _index_for(path: str, member: Member, owner: str) -> dict[str, Any] | None:
    index = _index_of(path)
    if index is not None and (size := len(index["digests"])) != member.size:
        raise _Refusal(
            f"it holds the states of {size} members, and {member.subject} has {member.size}. Run "
            f"with {size}, or give another path to begin afresh."
        )
    _require_own(index, owner)
    return index


def _free_slot(path: str, lock: contextlib.ExitStack, owner: str) -> str:
    # What is not a checkpoint is refused before anything is made in it.
    _index_of(path)
    os.makedirs(path, exist_ok=True)
    lock.enter_context(_locked(path))
    index = _index_of(path)
    _require_own(index, owner)
    return _other(index["slot"]) if index else _SLOTS[0]


@contextlib.contextmanager
def _locked(path: str) -> Iterator[None]:
    """Two teams that wrote into one slot would spoil it for both."""
    with open(os.path.join(path, _LOCK), "ab") as file:
        try:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise _Refusal("another team is saving there. Give each team its own path.") from None
        except (ImportError, OSError):
            # Some file systems have no locks. The digests still show a mixture.
            pass
        yield


class _Digesting:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.digest = xxhash.xxh3_128()

    def write(self, piece: Any) -> int:
        items = piece.raw() if isinstance(piece, pickle.PickleBuffer) else piece
        self.digest.update(items)
        return self._file.write(items)


def _write(path: str, index: int, slot: str, state: Any) -> str:
    os.makedirs(path, exist_ok=True)
    with _durable(_pickle_of(path, index, slot)) as file:
        digesting = _Digesting(file)
        try:
            copied_classes.dump(state, digesting)
        except OSError:
            raise
        except Exception as problem:
            raise _Unpicklable(f"{shown(state)} cannot be pickled ({clipped(problem)}).") from None
    _sync_folder(path)
    return str(digesting.digest.hexdigest())


@contextlib.contextmanager
def _durable(name: str) -> Iterator[IO[bytes]]:
    """Make a new file, so that a process of an earlier launch cannot still be writing to it."""
    with contextlib.suppress(FileNotFoundError):
        os.remove(name)
    try:
        with open(name, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
    except BaseException:
        with contextlib.suppress(OSError):
            os.remove(name)
        raise


def _sync_folder(path: str) -> None:
    # Not every system can.
    with contextlib.suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _commit(path: str, slot: str, digests: list[str], owner: str) -> None:
    name = os.path.join(path, _INDEX)
    with _durable(f"{name}.new") as file:
        index = {"kind": _KIND, "format": FORMAT, "team": owner, "slot": slot, "digests": digests}
        file.write(json.dumps(index, indent=1).encode())
    os.replace(f"{name}.new", name)
    _sync_folder(path)
    # These are left from a larger team.
    with contextlib.suppress(OSError):
        for entry in os.listdir(path):
            if (found := _PICKLE.fullmatch(entry)) and int(found[1]) >= len(digests):
                os.remove(os.path.join(path, entry))


def _read(path: str, index: int, slot: str, digest: str) -> Any:
    name, found = _pickle_of(path, index, slot), xxhash.xxh3_128()
    with open(name, "rb") as file:
        while piece := file.read(_CHUNK):
            found.update(piece)
        if found.hexdigest() != digest:
            raise _Refusal(f"{name} is damaged. Restore it, or give another path to begin afresh.")
        file.seek(0)
        try:
            return pickle.load(file)
        except Exception as problem:
            raise _Refusal(
                f"{name} cannot be unpickled ({type(problem).__name__}: {clipped(problem)}). "
                "The program needs the classes that it had when it saved."
            ) from None
