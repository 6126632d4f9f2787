"""How a rank or its monitor connects to the command that launched the job."""

import _socket
import os

VARIABLE = "_PYPILOT_WATCH"
# The process id of the rank's monitor, which stands between it and MPI's launcher.
MONITOR = "_PYPILOT_MONITOR"
# Under `pypilot run --restarts`, the number of restarts so far.
RESTART = "PYPILOT_RESTART"
HEARD, REFUSED = b"+", b"-"
_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMI_ID", "PMIX_RANK", "PALS_RANKID")
_CONNECT_SECONDS = 3.0
# The server hangs up on a caller that is slow to give the secret, as one on a busy host can be.
_TRIES = 20


class Invitation:
    """The secret and the addresses, as they travel in the environment."""

    def __init__(self, text: str) -> None:
        self.secret, port, lost_after, self.host, *self.addresses = text.split()
        self.port, self.lost_after = int(port), float(lost_after)

    def __str__(self) -> str:
        words = [self.secret, self.port, self.lost_after, self.host, *self.addresses]
        return " ".join(map(str, words))

    def accept(self, role: str, rank: object = None) -> _socket.socket | None:
        """Connect in a role, such as "monitor" or "status". The address that worked is kept."""
        host = _socket.gethostname()
        if rank is None:
            rank = next(filter(None, map(os.environ.get, (*_RANK_VARIABLES, "SLURM_PROCID"))), "0")
        greeting = f"{self.secret} {role} {rank} {host}\n".encode(errors="replace")
        for address in ["127.0.0.1"] * (host == self.host) + self.addresses:
            for _ in range(_TRIES):
                link = _socket.socket()
                answer = self._greet(link, address, greeting)
                if answer == HEARD:
                    self.addresses = [address]
                    return link
                link.close()
                if answer:
                    break
        return None

    def _greet(self, link: _socket.socket, address: str, greeting: bytes) -> bytes:
        """Return the server's answer, which is empty if it has hung up."""
        link.settimeout(_CONNECT_SECONDS)
        link.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        try:
            link.connect((address.encode(), self.port))
            link.settimeout(10 * _CONNECT_SECONDS)
            link.sendall(greeting)
            return link.recv(1)
        except (ConnectionResetError, BrokenPipeError):
            return b""
        except OSError:
            return REFUSED
