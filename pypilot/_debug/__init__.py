"""Runs a program without a cluster: simulated, in many orders, or again from a recording."""
