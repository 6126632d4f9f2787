"""Moves bytes between ranks. No other package imports mpi4py."""
