"""What a worker tells MAIN beside results: its tasks' log records and warnings, and advice."""

import contextlib
import logging
import marshal
import os
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from pypilot._base.stderr import say
from pypilot._shipping import pickling
from pypilot._shipping.surroundings import class_name


class LogNotice(NamedTuple):
    fields: dict[str, Any]
    written_to: list[object]
    """Where the worker's own handlers have put it."""


class WarningNotice(NamedTuple):
    text: str
    ancestry: list[tuple[str, str]]
    """The names of its class and of that class's bases."""
    filename: str
    line: int
    module: str | None


Notice = LogNotice | WarningNotice | str
"""A string is the farm's own advice."""


class Listener:
    """MAIN's side. It acts as if the record or the warning had been made here."""

    def __init__(self) -> None:
        self._told: set[str] = set()
        self._registries: dict[str, dict[Any, Any]] = {}

    def take(self, notice: Notice) -> None:
        if isinstance(notice, LogNotice):
            self._log(logging.makeLogRecord(notice.fields), notice.written_to)
        elif isinstance(notice, WarningNotice):
            self._warn(notice)
        elif notice not in self._told:
            self._told.add(notice)
            say(notice)

    def _log(self, record: logging.LogRecord, written_to: list[object]) -> None:
        logger = logging.getLogger(record.name)
        try:
            if not written_to:
                logger.handle(record)
            elif not logger.disabled and logger.filter(record):
                for handler in _handlers(logger, record):
                    if _destination(handler) not in written_to:
                        handler.handle(record)
        except Exception:
            traceback.print_exc()  # A filter's fault is no reason to lose the farm.

    def _warn(self, notice: WarningNotice) -> None:
        category = next(filter(None, map(_loaded_class, notice.ancestry)))
        # Its constructor may want more than the text.
        message = category.__new__(category, notice.text)
        message.args = (notice.text,)
        place = notice.filename, notice.line
        registry = self._registries.setdefault(notice.filename, {})
        try:
            warnings.warn_explicit(message, category, *place, notice.module or "", registry)
        except Exception:  # The filters have been made stricter since the task was submitted.
            warnings.showwarning(notice.text, category, *place)


@contextlib.contextmanager
def forwarding(tell: Callable[[Notice], None]) -> Iterator[None]:
    """Send this process's log records and warnings to MAIN.

    The handlers that the script has made here are MAIN's business, and are set aside. Adding one
    that forwards would make `logging.basicConfig` in an initializer do nothing.
    """
    pid = os.getpid()
    call_handlers, show_warning = logging.Logger.callHandlers, warnings.showwarning
    inherited = {logger: logger.handlers for logger in _loggers()}

    def undo() -> None:
        logging.Logger.callHandlers = call_handlers  # type: ignore[method-assign]
        warnings.showwarning = show_warning
        for logger in _loggers():
            logger.handlers = inherited.get(logger, logger.handlers)

    def forward_record(logger: logging.Logger, record: logging.LogRecord) -> None:
        if os.getpid() != pid:  # A forked child has no way to MAIN.
            undo()
            return call_handlers(logger, record)
        own = [h for h in _handlers(logger, record) if not isinstance(h, logging.NullHandler)]
        for handler in own:
            handler.handle(record)
        tell(LogNotice(_fields(record), list(map(_destination, own))))

    def forward_warning(
        message: Any, category: Any, filename: str, lineno: int, file: Any = None, line: Any = None
    ) -> None:
        if os.getpid() != pid:
            return show_warning(message, category, filename, lineno, file, line)
        frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        homes = (f.f_globals.get("__name__") for f in frames if f.f_code.co_filename == filename)
        ancestry = [class_name(cls) for cls in category.__mro__ if issubclass(cls, Warning)]
        tell(WarningNotice(str(message), ancestry, filename, lineno, next(homes, filename)))

    for logger in inherited:
        logger.handlers = []
    logging.Logger.callHandlers = forward_record  # type: ignore[method-assign, assignment]
    warnings.showwarning = forward_warning
    try:
        yield
    finally:
        undo()


def _loggers() -> list[logging.Logger]:
    known = [logging.root, *logging.root.manager.loggerDict.values()]
    return [logger for logger in known if isinstance(logger, logging.Logger)]


def _handlers(logger: logging.Logger | None, record: logging.LogRecord) -> list[logging.Handler]:
    found = []
    while logger:
        found += [handler for handler in logger.handlers if record.levelno >= handler.level]
        logger = logger.parent if logger.propagate else None
    return found


def _destination(handler: logging.Handler) -> object:
    if getattr(handler, "stream", handler) in (sys.stdout, sys.stderr):
        return "the console"
    return getattr(handler, "baseFilename", None) or (os.getpid(), id(handler))


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    try:
        message = record.getMessage()
    except Exception as error:
        message = f"{record.msg!r} could not be formatted: {error}"
    fields = vars(record) | {"msg": message, "args": None, "exc_info": None}
    if record.exc_info and not record.exc_text:
        fields["exc_text"] = logging.Formatter().formatException(record.exc_info)
    return {name: _plain(value) for name, value in fields.items()}


def _plain(value: object) -> object:
    """Return an extra field as built-in values, which MAIN can read whatever it has imported."""
    if type(value) in (list, tuple, dict, set):
        with contextlib.suppress(ValueError):
            if marshal.loads(marshal.dumps(value)) == value:  # type: ignore[arg-type]
                return value
    kind: Any
    for kind in (bool, int, float, str, bytes):
        if isinstance(value, kind):
            return kind(value)
    return None if value is None else str(value)


def _loaded_class(name: tuple[str, str]) -> Any:
    with contextlib.suppress(AttributeError):
        return pickling.find(*name) if name[0] in sys.modules else None
