"""The parent that `pypilot run` gives each rank. It tells how its rank stops and ends.

No launcher can be relied on for that, and nor can the rank: it may be killed, or be in a C call
that lets no Python run. This module runs in a bare Python, so it imports little.

The monitor connects to `pypilot run`, and they exchange:

    to it    alive, stopped    its rank's state, at every beat
    to it    ended CODE        negative for a signal, with "asked" if the monitor had the signal too
    from it  LEAVE             the answer to that: end as the rank did
    from it  one of SIGNALS    pass on Ctrl-C, SIGTERM or a scheduler's early warning
    from it  KILL              kill the rank, clear up, and answer "killed"

If the connection ends or breaks, the job is over, and the monitor kills its rank.

If `pypilot run` asks for the rank's output, a child of the monitor sends it there, on a further
connection for each stream.
"""

import _socket
import os
import select
import sys

from pypilot._os.cores import core_count, thread_shares
from pypilot._os.invitation import MONITOR, VARIABLE, Invitation
from pypilot._os.signals import die_with_parent, shell_status, wake_only_for_children

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal  # The same functions, without the enums that are slow to load.

RELAY = "_PYPILOT_RELAY"
STREAMS = {"stdout": 1, "stderr": 2}
LEAVE, KILL = b"L", b"K"
# Open MPI's launcher would end the job at the first two, and MPICH's dies of the last.
SIGNALS = {"SIGINT": b"I", "SIGTERM": b"T", "SIGUSR1": b"1", "SIGUSR2": b"2"}
BEAT_SECONDS = 1.0
_MPI_FILES = ("/dev/shm/mpich_", "/dev/shm/sm_segment.", "/dev/shm/vader_segment.")


def _share_of_cores() -> int:
    # A launcher may bind a rank to some of the cores that it has itself.
    own, common = core_count(), core_count(os.getppid())
    if (granted := os.environ.get("SLURM_CPUS_ON_NODE", "")).isdecimal():
        common = min(common, int(granted))
    return min(own, common // _ranks_on_host())


def _ranks_on_host() -> int:
    for name in ("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "PALS_LOCAL_SIZE"):
        if os.environ.get(name, "").isdecimal():
            return int(os.environ[name])
    return os.environ.get("SLURM_GTIDS", "").count(",") + 1


class _Monitor:
    def __init__(self, link: _socket.socket, lost_after: float, command: list[str]) -> None:
        self._link = link
        self._beat = min(BEAT_SECONDS, lost_after / 5 or BEAT_SECONDS)
        if lost_after and hasattr(_socket, "TCP_USER_TIMEOUT"):
            # A rank that is cut off must not go on beside the job that takes its place.
            milliseconds = min(int(lost_after * 1000), 2**31 - 1)
            link.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_USER_TIMEOUT, milliseconds)
        # Launchers signal a rank's whole process group, so there is nothing to pass on.
        self._wakeups = wake_only_for_children()
        self._state = "alive"
        self._code: int | None = None
        self._rank = _start(command)

    def serve(self) -> int:
        """Return the rank's exit status, as a shell would give it."""
        try:
            while self._step():
                pass
        except OSError:
            self._kill()
            _take_leave_of_hydra()
        assert self._code is not None
        return shell_status(self._code)

    def _step(self) -> bool:
        sources = [self._link.fileno(), self._wakeups.fileno()]
        ready, _, _ = select.select(sources, [], [], self._beat)
        if self._wakeups.fileno() in ready:
            self._wakeups.take()
            self._look()
        order = self._link.recv(1) if self._link.fileno() in ready else None
        if order == b"":
            raise ConnectionError
        for name, its_order in SIGNALS.items():
            if order == its_order:
                self._signal_group(getattr(signal, name))
        if order == KILL:
            self._kill()
            self._link.sendall(b"killed\n")
        elif order is None:
            self._link.sendall(f"{self._state}\n".encode())
        return order != LEAVE

    def _look(self) -> None:
        if self._code is not None:
            return
        changed, status = os.waitpid(self._rank, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
        if changed and (os.WIFEXITED(status) or os.WIFSIGNALED(status)):
            self._code = os.waitstatus_to_exitcode(status)
            asked = " asked" * (-self._code in signal.sigpending())
            self._link.sendall(f"ended {self._code}{asked}\n".encode())
        if changed:
            self._state = "stopped" if os.WIFSTOPPED(status) else "alive"

    def _signal_group(self, number: int) -> None:
        """As from a terminal, the commands that a rank is running get a signal too."""
        if os.getpgrp() == os.getpid():
            os.killpg(0, number)
        elif self._code is None:
            os.kill(os.getpid(), number)  # It stays pending, and shows that the end was asked for.
            os.kill(self._rank, number)

    def _kill(self) -> None:
        if self._code is None:
            # It is stopped first, so that it makes no file between the listing and the kill.
            os.kill(self._rank, signal.SIGSTOP)
            leftovers = _shared_files(self._rank)
            os.kill(self._rank, signal.SIGKILL)
            self._code = os.waitstatus_to_exitcode(os.waitpid(self._rank, 0)[1])
            for path in leftovers:
                try:  # noqa: SIM105
                    os.unlink(path)
                except OSError:
                    pass
        _kill_group_after_exit()


def _shared_files(pid: int) -> set[str]:
    try:
        with open(f"/proc/{pid}/maps", errors="replace") as mappings:
            return {path for line in mappings if (path := line.split()[-1]).startswith(_MPI_FILES)}
    except OSError:
        return set()


def _take_leave_of_hydra() -> None:
    """Or else MPICH's launcher kills the other monitors, and says so amid the program's output."""
    if "MPI_LOCALNRANKS" in os.environ and os.environ.get("PMI_FD", "").isdecimal():
        descriptor = int(os.environ["PMI_FD"])
        try:
            os.write(descriptor, b"cmd=finalize\n")
            select.select([descriptor], [], [], 0.2)
        except OSError:
            pass


def _kill_group_after_exit() -> None:
    """Take the rank's children along. The launcher would make a noise if we died with them."""
    if os.getpgrp() == os.getpid():
        reader, writer = os.pipe()
        if os.fork() == 0:
            os.close(writer)
            os.read(reader, 1)
            os.killpg(0, signal.SIGKILL)


def _relay_output(invitation: Invitation) -> None:
    """Lead our standard output and error, which the rank inherits, to `pypilot run`."""
    links, inlets = {}, {}
    for name, descriptor in STREAMS.items():
        if link := invitation.accept(name):
            link.settimeout(None)
            outlet, inlets[descriptor] = _stream_like(descriptor)
            links[outlet] = link
    if relay := os.fork():
        # In a group of its own, it outlives the kill of a failed job and sends the last words.
        os.setpgid(relay, relay)
        for descriptor, inlet in inlets.items():
            os.dup2(inlet, descriptor)
        for descriptor in (*links, *inlets.values()):
            os.close(descriptor)
        for link in links.values():
            link.close()
        return
    try:
        signal.pthread_sigmask(signal.SIG_SETMASK, signal.valid_signals())
        # It keeps the launcher's two streams, so that the launcher waits for it.
        kept = {*STREAMS.values(), *links, *(link.fileno() for link in links.values())}
        for descriptor in set(map(int, os.listdir("/dev/fd"))) - kept:
            os.closerange(descriptor, descriptor + 1)  # One of them was the listing's own.
        _copy(links)
    finally:
        os._exit(0)


def _stream_like(descriptor: int) -> tuple[int, int]:
    """Open MPI gives a rank a terminal, on which programs write each line at once."""
    if not os.isatty(descriptor):
        return os.pipe()
    import termios

    outlet, inlet = os.openpty()
    termios.tcsetattr(inlet, termios.TCSANOW, termios.tcgetattr(descriptor))
    return outlet, inlet


def _copy(links: dict[int, _socket.socket]) -> None:
    while links:
        for outlet in select.select(list(links), [], [])[0]:
            try:
                if chunk := os.read(outlet, 1 << 16):
                    links[outlet].sendall(chunk)
                    continue
            except OSError:
                pass
            links.pop(outlet).close()
            os.close(outlet)


def _start(command: list[str]) -> int:
    if rank := os.fork():
        return rank
    try:
        die_with_parent(signal.SIGKILL)
        _become(command)
    finally:
        os._exit(126)


def _become(command: list[str]) -> None:
    # Python ignores the first two, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT):
        if number != signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    try:
        os.execv(command[0], command)
    except OSError as error:
        sys.stderr.write(f"pypilot: cannot run {command[0]}: {error.strerror}.\n")


def _serve(command: list[str]) -> int:
    os.environ.update(thread_shares(_share_of_cores()))
    text = os.environ.pop(VARIABLE, "")
    has_relay = os.environ.pop(RELAY, "")
    invitation = Invitation(text) if text else None
    if invitation and (link := invitation.accept("monitor")):
        os.environ.update({VARIABLE: str(invitation), MONITOR: str(os.getpid())})
        if has_relay:
            _relay_output(invitation)
        return _Monitor(link, invitation.lost_after, command).serve()
    sys.stderr.write(
        f"pypilot: warning: a rank on {_socket.gethostname()} cannot reach `pypilot run`, so its "
        "loss would end the job with no restart. Start `pypilot run` on one of the job's hosts.\n"
    )
    _become(command)
    return 126


def main(command: list[str]) -> None:
    os._exit(_serve(command))
