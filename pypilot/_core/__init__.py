"""Formats, the process graph, channels, bundles, and the start and end of a job."""
