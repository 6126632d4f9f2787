"""Names a file's encoding. `unpack.encoding_of` chooses the bytes that chardet is shown."""

import codecs
import functools
from typing import NamedTuple

# chardet gives 0.9 or more to a byte-order mark or well-formed Unicode, and far less to statistics.
_SURE = 0.9
# It ends with the escape by which ISO-2022 leaves ASCII.
_ASCII = bytes(range(32, 127)) + b"\t\n\r\x1b$B"


class Encoding(NamedTuple):
    name: str  # of a Python codec
    sure: bool = True

    @property
    def extends_ascii(self) -> bool:
        """Whether lines and cells can be found before the text is decoded."""
        return _ASCII.decode(self.name, "replace") == _ASCII.decode()


@functools.lru_cache(maxsize=16)
def guess(sample: bytes) -> Encoding:
    # Loading chardet takes as long as reading 100 MB, and most files are plain ASCII.
    import chardet

    found = chardet.detect(
        sample,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=True,
        compat_names=False,
    )
    return Encoding(codec_name(found["encoding"] or "utf-8"), found["confidence"] >= _SURE)


def codec_name(name: str) -> str:
    """Return an encoding's usual name. Raises `ValueError` if there is no such encoding."""
    try:
        b"a".decode(name, "replace")
    except (LookupError, ValueError):
        raise ValueError(f"{name!r} is not an encoding, such as utf-8, cp1252 or cp1251") from None
    # Byte-order marks are dropped from every file.
    return codecs.lookup(name).name.removesuffix("-sig")
