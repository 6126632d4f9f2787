"""The `pypilot` command's options and subcommands."""

import importlib
from collections.abc import Sequence
from typing import Any

import click

from pypilot._base.options import arguments_as_typed
from pypilot._cli.copies import refuse_copies
from pypilot._launch.attempt import INTERRUPTED
from pypilot._launch.launcher import LaunchError

# A command's module is loaded only when it is needed, since start-up is most of a short run.
_MODULES = {
    "check": "simulate",
    "doctor": "doctor",
    "export": "trace_commands",
    "replay": "replay",
    "results": "results",
    "run": "run",
    "scale": "scale.command",
    "simulate": "simulate",
    "status": "status",
    "stop": "stop",
    "submit": "submit.command",
    "summary": "trace_commands",
    "view": "trace_commands",
}


class _Commands(click.Group):
    def main(self, args: Sequence[str] | None = None, *rest: Any, **keywords: Any) -> Any:
        # Here the -pi options belong to the program that the command starts.
        return super().main(arguments_as_typed() if args is None else args, *rest, **keywords)

    def list_commands(self, context: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        # For a name that is unknown, click suggests one of the commands that it has.
        for known in [name] if name in _MODULES else _MODULES:
            module = importlib.import_module(f"{__package__}.{_MODULES[known]}")
            self.add_command(getattr(module, known))
        return self.commands.get(name)

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except LaunchError as error:
            click.ClickException(str(error)).show()
            context.exit(error.exit_code)
        except KeyboardInterrupt:
            context.exit(INTERRUPTED)


@click.group(
    "pypilot",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="pypilot")
@click.pass_context
def group(context: click.Context) -> None:
    """Launch, check, time and inspect pypilot programs."""
    if context.invoked_subcommand in ("run", "submit", "simulate", "check", "replay", "scale"):
        refuse_copies(context.invoked_subcommand)
