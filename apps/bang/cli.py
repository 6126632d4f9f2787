"""The `bang` command."""

import os
import re
from collections.abc import Sequence
from typing import NoReturn

import click

import pypilot as pi
from pypilot_apps.common import entry
from pypilot_apps.common.errors import InputError

from .fields import YEARS

_INTEGER = re.compile(r"[-+]?[0-9]+")
_QUERY = re.compile(r"\+?0*[1-5]")


def _year_range(context: click.Context, option: click.Parameter, text: str | None) -> range | None:
    if text is None:
        return None
    if found := re.fullmatch(r"([0-9]{4})(?:-([0-9]{4}))?", text):
        first, last = int(found[1]), int(found[2] or found[1])
        if first <= last and first in YEARS and last in YEARS:
            return range(first, last + 1)
    raise click.BadParameter(f"{text!r} is not a range of years such as 1999-2012")


# Unknown options are let through because a negative integer looks like one.
@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("words", nargs=-1, metavar="FILE... [QUERY...]")
@click.option("--years", metavar="A-B", callback=_year_range, help="Fix the years of the data.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--verbose", is_flag=True, help="Tell each process's host and part on stderr.")
@click.option("--trust-order", is_flag=True, help="Go on if rows without C_CASE look out of order.")
@click.option("--allow-copies", is_flag=True, help="Go on if a stretch of records comes twice.")
@entry.progress_option
@entry.encoding_option
@click.option("--make-sample", "sample", metavar="OUT", help="Write a made-up file instead.")
@click.option("--records", type=click.IntRange(min=0), metavar="N", help="The sample's length.")
@click.option("--seed", type=click.IntRange(min=0), metavar="S", help="Picks another sample.")
@click.option("--overwrite", is_flag=True, help="Let the sample replace a file.")
@click.pass_obj
def bang(
    pilot: pi.Pilot,
    words: Sequence[str],
    years: range | None,
    as_json: bool,
    verbose: bool,
    trust_order: bool,
    allow_copies: bool,
    progress: bool | None,
    encoding: str | None,
    sample: str | None,
    records: int | None,
    seed: int | None,
    overwrite: bool,
) -> None:
    """Answer queries over Canada's National Collision Database.

    All the FILEs together are one database. Run it under mpiexec to use several processes.

    \b
    Queries, which run in the order given:
      1  each year's worst month, for collisions and for deaths
      2  men and women killed
      3  the collision with the most vehicles
      4  new vehicles in collisions a year, and the mean age of all
      5  collisions by kind of road
    """
    integers = [word for word in words if _INTEGER.fullmatch(word)]
    paths = [word for word in words if not _INTEGER.fullmatch(word)]
    for path in paths:
        if path.startswith("-") and path != "-" and not os.path.lexists(path):
            raise click.NoSuchOption(path)
    if sample is not None:
        if records is None or words or years or as_json:
            raise click.UsageError("--make-sample needs --records N, and takes no file or query")
        if pilot.is_main:
            _make_sample(sample, records, seed or 0, overwrite)
        return
    if records is not None or seed is not None or overwrite:
        raise click.UsageError("--records, --seed and --overwrite go with --make-sample")

    from .job import QueryRun, Request
    from .output import Json, Lines, tell

    for word in integers:
        if _QUERY.fullmatch(word):
            continue
        if os.path.isfile(word):
            raise click.UsageError(f"{word} is no query (1 to 5); write ./{word} for the file")
        if pilot.is_main:
            tell(f"warning: {word} is no query (1 to 5), and is skipped")
    if not paths:
        raise click.UsageError("name at least one FILE")
    queries = [int(word[-1]) for word in integers if _QUERY.fullmatch(word)]
    output = Json(pilot.size) if as_json else Lines(pilot.size)
    request = Request(paths, queries, years, verbose, progress, encoding, trust_order, allow_copies)
    QueryRun(pilot, request).run(output)


def _make_sample(path: str, records: int, seed: int, overwrite: bool) -> None:
    from pathlib import Path

    from .sample import write_sample

    try:
        if not overwrite and os.path.isfile(path) and os.path.getsize(path):
            raise InputError("this file exists; name a new one, or give --overwrite", path)
        write_sample(Path(path), records, seed)
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror}", path) from None


def main() -> NoReturn:
    entry.hasten_start_and_exit()
    entry.run(bang, "bang")
