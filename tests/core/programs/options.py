"""Every rank parses the command line, with argparse or with click."""

import argparse
import sys

import click

import pypilot as pi


@click.command()
@click.option("--steps", type=int)
def with_click(steps):
    pass


pilot = pi.configure()
pilot.process(print, "working")
if sys.argv.pop(1) == "click":
    with_click()
parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int)
parser.parse_args()
