"""Pilot-style processes, channels and bundles for Python, over MPI."""
