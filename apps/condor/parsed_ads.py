"""Reads the JSON, JSON Lines and XML that `condor_history` prints, an ad at a time.

Both parsers can start at any ad, and take exports that were appended to each other.
"""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any
from xml.etree.ElementTree import Element, ParseError, XMLPullParser
from xml.parsers.expat import ErrorString

import numpy as np

from pypilot_apps.common.blocks import Block
from pypilot_apps.common.errors import InputError
from pypilot_apps.condor.inputs import check_ad_length
from pypilot_apps.condor.jobs import EVERYTHING, Numbers, read_number

# Attributes by their names in small letters, with values as JSON has them.
Ad = dict[str, Any]

_KEPT = frozenset(name.lower() for name in (*EVERYTHING, "RemoteHost", "MyType"))
_EXPRESSION = re.compile(r"/Expr\((.*)\)/", re.DOTALL)
_SURROGATE = re.compile("[\ud800-\udfff]")
_BETWEEN_OBJECTS = re.compile(r"[\s\[\],]*")
_UNFINISHED_TOKEN = re.compile(r"[\w.+\\-]*\s*\Z")
_XML_WRAPPING = re.compile(r"<\?xml[^<>\n]*>|<!DOCTYPE[^<>\[\n]*>|</?classads\b[^<>\n]*>")
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_XML_STEP = 1 << 16
_MOST_ELEMENTS = 100_000


class CutOff(InputError):
    """The text ends in the middle of an ad."""


class ParsedAds:
    def __init__(self, ads: list[Ad]) -> None:
        self._ads = ads

    def numbers(self, name: str) -> Numbers:
        small = name.lower()
        return np.array([_number(ad.get(small)) for ad in self._ads], float)

    def texts(self, name: str) -> list[str]:
        small = name.lower()
        return [_text(ad.get(small)) for ad in self._ads]


def _number(value: object) -> float:
    if value is None:
        return np.nan
    if isinstance(value, float | bool):
        return float(value)
    if not isinstance(value, str):
        return np.inf
    expression = _EXPRESSION.fullmatch(value)
    return read_number(expression[1] if expression else value)


def _text(value: object) -> str:
    if not isinstance(value, str) or _EXPRESSION.fullmatch(value):
        return ""
    return value if value.isascii() else _SURROGATE.sub("\ufffd", value)


def _as_written(block: Block) -> str:
    """A line end added to a cut-off line would make it look damaged."""
    return block.text.removesuffix("\n") if block.unterminated else block.text


def json_ads(blocks: Iterable[Block]) -> Iterator[Ad]:
    decoder = json.JSONDecoder(parse_int=float, strict=False)
    text = ""
    for block in blocks:
        held = text
        text += _as_written(block)
        position = 0
        try:
            while (position := _next_object(text, position)) < len(text):
                if text[position] != "{":
                    raise json.JSONDecodeError("Expecting an object", text, position)
                ad, end = decoder.raw_decode(text, position)
                check_ad_length(end - position, block)
                position = end
                yield {small: value for key, value in ad.items() if (small := key.lower()) in _KEPT}
        except json.JSONDecodeError as error:
            unfinished = error.msg.startswith("Unterminated") and "\n" not in text[error.pos : -1]
            if not unfinished and not _UNFINISHED_TOKEN.match(text, error.pos):
                line = block.first_line - held.count("\n") + error.lineno - 1
                problem = f"the JSON is damaged ({error.msg.removesuffix(' at')})"
                raise InputError(problem, block.source, line) from None
        except RecursionError:
            line = block.first_line - held.count("\n") + text.count("\n", 0, position)
            raise InputError("the JSON is nested too deeply", block.source, line) from None
        text = text[position:]
        check_ad_length(len(text), block)
    if text:
        raise CutOff("the JSON is damaged (an ad does not end)", block.source, _last_line(block))


def _next_object(text: str, position: int) -> int:
    between = _BETWEEN_OBJECTS.match(text, position)
    return between.end() if between else position


def _last_line(block: Block) -> int:
    return block.line_at(len(block.data) - 1)


def xml_ads(blocks: Iterable[Block]) -> Iterator[Ad]:
    """Parse ads inside elements of our own, where XML allows no entity to be declared.

    The start or end of an export becomes the start of a new `part`, so the parser refuses it
    within an ad. Otherwise a cut-off ad would swallow all that was appended to it.
    """
    parser: Any = XMLPullParser(["start", "end"])
    parser.feed("<parts><part>")
    _, (_, part) = parser.read_events()
    first = None
    depth = length = elements = 0

    def finished_ads() -> Iterator[Ad]:
        nonlocal depth, length, elements, part
        for event, element in parser.read_events():
            depth += 1 if event == "start" else -1
            elements += event == "start"
            if depth == 0 and event == "start":
                part = element
            elif depth == 0:
                yield _xml_ad(element)
                part.clear()
                length = elements = 0

    for block in blocks:
        first = first or block
        if b"<!ENTITY" in block.data:
            line = block.line_at(block.data.index(b"<!ENTITY"))
            problem = "the XML declares entities, which HTCondor never does; none is expanded"
            raise InputError(problem, block.source, line)
        try:
            text = _XML_WRAPPING.sub("</part><part>", _as_written(block))
            # The limits are checked within a long line too.
            for start in range(0, len(text), _XML_STEP):
                step = text[start : start + _XML_STEP]
                length += len(step)
                parser.feed(NOT_XML.sub("\ufffd", step))
                yield from finished_ads()
                check_ad_length(length, block)
                if elements > _MOST_ELEMENTS:
                    problem = f"an ad has over {_MOST_ELEMENTS:,} elements; is this a job history?"
                    raise InputError(problem, block.source, block.first_line)
        except ParseError as error:
            line = first.first_line + error.position[0] - 1
            problem = f"the XML is damaged ({ErrorString(error.code)})"
            raise InputError(problem, block.source, line) from None
    # Expat may hold the last of its input back until it is closed.
    with contextlib.suppress(ParseError):
        parser.feed("</part></parts>")
        parser.close()
    with contextlib.suppress(ParseError):
        yield from finished_ads()
    if depth != -2:
        raise CutOff("the XML is damaged (an ad does not end)", block.source, _last_line(block))


def _xml_ad(ad: Element) -> Ad:
    named = ((attribute.get("n", "").lower(), attribute) for attribute in ad)
    return {name: _xml_value(holder[0]) for name, holder in named if name in _KEPT and len(holder)}


def _xml_value(value: Element) -> object:
    if value.tag == "s":
        return value.text or ""
    if value.tag == "b":
        return value.get("v") == "t"
    return None if value.tag == "un" else read_number(value.text or "")
