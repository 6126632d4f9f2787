"""Finds the compiled fast paths. Without them, plain Python gives the same answers."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pypilot_apps.common._scanner import Scanner


def scanner_class(delimiter: str = ",") -> "type[Scanner] | None":
    """Return the scanner for text with this delimiter, if it is built and may be used."""
    if not delimiter.isascii() or os.environ.get("PYPILOT_PLAIN", "0") not in ("", "0"):
        return None
    try:
        from pypilot_apps.common._scanner import Scanner
    except ImportError:
        return None
    return Scanner
