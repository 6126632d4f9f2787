"""An app whose every rank meets a fault in its input."""

import click

from pypilot_apps.common.entry import run
from pypilot_apps.common.errors import ErrorRelay, InputError
from pypilot_apps.common.sources import Source


@click.group()
def app():
    pass


@app.command()
@click.pass_obj
def fail(pilot):
    """Fails on every worker."""

    def work(index):
        relay.report(InputError("bad", Source("data.csv", "", 0), 100 - index, "C_MNTH"))

    workers = [pilot.process(work, index) for index in range(1, pilot.size)]
    relay = ErrorRelay(pilot, workers)
    with pilot.start():
        error = relay.earliest(InputError("later", Source("more.csv", "", 0, 1), 1))
    raise error


run(app, "app")
