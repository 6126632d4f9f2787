"""The one place where bytes become text.

A file's first bytes name its encoding, so every process agrees on it wherever its share begins.
"""

import codecs
import json
from collections.abc import Iterable, Iterator

UTF_8 = "utf-8"
_STRAYS_AS_CP1252 = "pypilot_apps.cp1252"


def _as_cp1252(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeDecodeError) or error.encoding != UTF_8:
        raise error
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_STRAYS_AS_CP1252, _as_cp1252)


def encoding_of(start: bytes) -> str:
    """Return the encoding of a file that starts so: UTF-8, or a kind of UTF-16 or UTF-32."""
    # A log that was truncated while in use starts with zeros, which are no wide character.
    return json.detect_encoding(start).removesuffix("-sig") if any(start[:4]) else UTF_8


def decode_stream(chunks: Iterable[bytes], encoding: str = UTF_8) -> Iterator[str]:
    """Yield the text of chunks that may part anywhere.

    In UTF-8, a byte that belongs to no character has its meaning in CP1252. Damage to any other
    encoding raises `UnicodeError`.
    """
    return codecs.iterdecode(chunks, encoding, _STRAYS_AS_CP1252)


def decode(data: bytes) -> str:
    """Return the text of a block's bytes, or of a line or cell among them."""
    return "".join(decode_stream([data]))
