"""Messages between a Supervisor and its reaper: a length, a marshalled value, open files."""

from __future__ import annotations

import _socket
import marshal
import sys

TYPE_CHECKING = False  # Importing `typing` would make the reaper larger.
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

TIME_IS_UP = -1
"""Sent in place of a signal's number."""

_INT = 4
_MOST_FILES = 253  # Linux's limit for one message


def send(link: _socket.socket, value: Any, files: Sequence[int] = ()) -> None:
    body = marshal.dumps(value)
    message = len(body).to_bytes(_INT, "little") + body
    packed = b"".join(file.to_bytes(_INT, sys.byteorder) for file in files)
    rights = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, packed)] if files else []
    sent = link.sendmsg([message], rights)
    if sent < len(message):
        link.sendall(message[sent:])


def receive(link: _socket.socket) -> tuple[Any, list[int]]:
    """Return the next value and the files that came with it. EOFError: the peer has gone."""
    try:
        head, rights, _, _ = link.recvmsg(_INT, _socket.CMSG_SPACE(_INT * _MOST_FILES))
        size = int.from_bytes(head + _exactly(link, _INT - len(head)), "little")
        body = _exactly(link, size)
    except ConnectionError as error:
        raise EOFError from error
    files = [file for _, _, packed in rights for file in memoryview(packed).cast("i")]
    return marshal.loads(body), files


def _exactly(link: _socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        more = link.recv(size - len(data))
        if not more:
            raise EOFError
        data += more
    return data
