"""Watches the mpi4py calls of a program that has not been changed.

`startup` waits for the import of mpi4py. `rank` counts each rank's calls, and sends the counts to
the `hub`, which compares them. They talk over TCP, so the watch needs nothing of MPI.
"""
