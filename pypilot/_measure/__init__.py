"""Measuring and limiting of process trees. `pypilot.measure` is the public face.

The reaper imports this package in a bare Python, so this file imports nothing.
"""
