"""Finds the compiled fast paths. Without them, plain Python gives the same answers."""

import importlib
import os
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pypilot_apps.common._scanner import Scanner


def module(name: str) -> ModuleType | None:
    """Return a compiled module of the apps, unless it was not built or PYPILOT_PLAIN is set."""
    if os.environ.get("PYPILOT_PLAIN", "0") not in ("", "0"):
        return None
    try:
        return importlib.import_module(f"pypilot_apps.{name}")
    except ImportError:
        return None


def scanner_class(delimiter: str = ",") -> "type[Scanner] | None":
    """Return the scanner for text with this delimiter, if there is one."""
    found = module("common._scanner")
    return found.Scanner if found and delimiter.isascii() else None
