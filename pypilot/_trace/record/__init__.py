"""Writes the trace and the call log of a running job."""
