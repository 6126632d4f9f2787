"""The folder through which a running job is found and asked, from any host that shares the home.

Only its owner can enter it. It holds:

    job.json        what the job is. It is touched from time to time, to show that the job lives.
    NAME.question   an empty file, which the job looks for once a second and replaces with
    NAME.answer     the reports of all ranks, which the asker removes
    NAME.stop       the name of a task to stop, which is answered in the same way
    wakeup          a named pipe, through which an asker on the same host spares the job that second
"""

import contextlib
import errno
import glob
import json
import os
import select
import shutil
import socket
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

_FORMAT = 1
_LOOK_SECONDS = 1.0
_TOUCH_SECONDS = 30.0
_DEAD_AFTER = 300.0
_REMOVED_AFTER = 7 * 86400.0


class JobRecord(NamedTuple):
    name: str
    host: str
    pid: int
    batch_ids: Sequence[str]
    command: Sequence[str]
    size: int
    started: float

    @property
    def folder(self) -> Path:
        return jobs_folder() / self.name


def jobs_folder() -> Path:
    if chosen := os.environ.get("PYPILOT_JOBS"):
        return Path(os.path.abspath(os.path.expanduser(chosen)))
    return Path(os.path.expanduser("~/.pypilot/jobs"))


class JobFolder:
    """The job's side. Any call may raise OSError, or hang with the file server."""

    def __init__(self, command: Sequence[str], size: int) -> None:
        host, pid = socket.gethostname(), os.getpid()
        name = f"{host}-{pid}-{os.urandom(2).hex()}"
        record = JobRecord(name, host, pid, _batch_ids(), command, size, time.time())
        self._path = record.folder
        if not self._path.is_absolute():
            raise FileNotFoundError("there is no home folder")
        for folder in (self._path.parent.parent, self._path.parent, self._path):
            folder.mkdir(0o700, exist_ok=True)
        running_jobs(host)  # which clears up after killed jobs, for a user who never asks
        self._wakeups: list[int] = []
        with contextlib.suppress(OSError):  # Some file systems have no named pipes.
            os.mkfifo(self._path / "wakeup", 0o600)
            self._wakeups.append(os.open(self._path / "wakeup", os.O_RDWR | os.O_NONBLOCK))
        self._touched = time.monotonic()
        try:
            self._write("job.json", {"format": _FORMAT, **record._asdict()})
        except OSError:
            self.close()
            raise

    def serve(
        self,
        answer: Callable[[], object],
        stop: Callable[[str], object],
        interruption: socket.socket,
    ) -> None:
        """Answer questions until the socket can be read."""
        events = select.poll()
        for descriptor in (interruption.fileno(), *self._wakeups):
            events.register(descriptor, select.POLLIN)
        while interruption.fileno() not in (ready := dict(events.poll(1000 * _LOOK_SECONDS))):
            for descriptor in ready:
                os.read(descriptor, 4096)
            with contextlib.suppress(OSError):
                if questions := list(self._path.glob("*.question")):
                    content = answer()
                    for question in questions:
                        question.unlink()
                        self._write(f"{question.stem}.answer", content)
                for request in list(self._path.glob("*.stop")):
                    task, owner = os.fsdecode(request.read_bytes()), request.lstat().st_uid
                    request.unlink()
                    # Some file systems do not keep a folder's mode.
                    if owner == self._path.stat().st_uid:
                        self._write(f"{request.stem}.answer", stop(task))
                if time.monotonic() > self._touched + _TOUCH_SECONDS:
                    self._touched = time.monotonic()
                    os.utime(self._path / "job.json")

    def close(self) -> None:
        for descriptor in self._wakeups:
            os.close(descriptor)
        shutil.rmtree(self._path, ignore_errors=True)

    def _write(self, name: str, content: object) -> None:
        (self._path / "unfinished").write_text(json.dumps(content))
        (self._path / "unfinished").replace(self._path / name)


def running_jobs(host: str = "") -> list[JobRecord]:
    """Return this user's jobs, oldest first, and remove what killed ones have left."""
    jobs = []
    for file in jobs_folder().glob(f"{glob.escape(host)}*/job.json"):
        with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
            facts, fields = file.stat(), json.loads(file.read_text())
            if facts.st_uid != os.geteuid() or fields.pop("format") != _FORMAT:
                continue
            job = JobRecord(**fields)._replace(name=file.parent.name)
            is_alive, age = _wake(job), time.time() - facts.st_mtime
            if is_alive or (is_alive is None and age < _DEAD_AFTER):
                jobs.append(job)
            elif is_alive is False or age > _REMOVED_AFTER:
                shutil.rmtree(file.parent)
    return sorted(jobs, key=lambda job: job.started)


def ask(job: JobRecord, seconds: float, stop: str | None = None) -> object:
    """Return the job's status, or its answer to the name of a task to `stop`.

    Raises TimeoutError, or FileNotFoundError if the job has ended.
    """
    question = job.folder / f"{os.urandom(8).hex()}.{'question' if stop is None else 'stop'}"
    draft = question.with_suffix(".draft")
    answer = question.with_suffix(".answer")
    began = time.monotonic()
    try:
        # A name that is only half written could match another task.
        draft.write_bytes(os.fsencode(stop or ""))
        draft.rename(question)
        _wake(job)
        # Over NFS a listing is fresh, while the absence of one name is remembered.
        while answer.name not in os.listdir(job.folder):
            if (waited := time.monotonic() - began) > seconds:
                raise TimeoutError
            time.sleep(0.005 + waited / 50)
        return json.loads(answer.read_text())
    finally:
        for file in (draft, question, answer):
            with contextlib.suppress(OSError):
                file.unlink()


def _wake(job: JobRecord) -> bool | None:
    """Return whether the job lives, or None if that cannot be told from this host."""
    if job.host != socket.gethostname():
        return None
    try:
        descriptor = os.open(job.folder / "wakeup", os.O_WRONLY | os.O_NONBLOCK)
    except OSError as error:
        return False if error.errno == errno.ENXIO else None
    with contextlib.suppress(OSError):
        os.write(descriptor, b"?")
    os.close(descriptor)
    return True


def _batch_ids() -> list[str]:
    """Return the names by which a batch system knows this job, the fullest first."""
    get = os.environ.get
    ids = [get("SLURM_JOB_ID"), get("PBS_JOBID"), get("PBS_JOBID", "").partition(".")[0]]
    if array := get("SLURM_ARRAY_JOB_ID"):
        ids = [f"{array}_{get('SLURM_ARRAY_TASK_ID')}", *ids, array]
    with contextlib.suppress(OSError, KeyError, ValueError):
        lines = Path(os.environ["_CONDOR_JOB_AD"]).read_text().splitlines()
        facts = dict(line.partition(" = ")[::2] for line in lines)
        ids += [f"{facts['ClusterId']}.{facts['ProcId']}", facts["ClusterId"]]
    return list(dict.fromkeys(filter(None, ids)))
