"""The `pypilot` command."""

import click

from pypilot._cli.doctor import doctor
from pypilot._cli.replay import replay
from pypilot._cli.run.command import run
from pypilot._cli.scale.command import scale
from pypilot._cli.simulate import check, simulate
from pypilot._cli.submit.command import submit
from pypilot._cli.trace_commands import export, summary, view


@click.group(
    commands=[run, submit, simulate, check, replay, doctor, scale, view, summary, export],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="pypilot")
def main() -> None:
    """Launch, check, time and inspect pypilot programs."""
