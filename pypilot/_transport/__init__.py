"""Moves bytes between ranks, and owns waiting and time. No other package imports mpi4py."""
