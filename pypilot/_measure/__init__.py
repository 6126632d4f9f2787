"""Measuring and limiting of process trees. `pypilot.measure` is the public face.

The keeper imports this package without the rest of pypilot, so this file imports nothing.
"""
