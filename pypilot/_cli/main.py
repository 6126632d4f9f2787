"""The `pypilot` command."""

from collections.abc import Sequence
from typing import Any

import click

from pypilot._base.options import arguments_as_typed
from pypilot._cli.copies import refuse_copies
from pypilot._cli.doctor import doctor
from pypilot._cli.replay import replay
from pypilot._cli.run.command import run
from pypilot._cli.scale.command import scale
from pypilot._cli.simulate import check, simulate
from pypilot._cli.submit.command import submit
from pypilot._cli.trace_commands import export, summary, view


class _Commands(click.Group):
    def main(self, args: Sequence[str] | None = None, *rest: Any, **keywords: Any) -> Any:
        # Here the -pi options belong to the program that the command starts.
        return super().main(arguments_as_typed() if args is None else args, *rest, **keywords)


@click.group(
    cls=_Commands,
    commands=[run, submit, simulate, check, replay, doctor, scale, view, summary, export],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="pypilot")
@click.pass_context
def main(context: click.Context) -> None:
    """Launch, check, time and inspect pypilot programs."""
    if context.invoked_subcommand in ("run", "submit", "simulate", "check", "replay", "scale"):
        refuse_copies(context.invoked_subcommand)
