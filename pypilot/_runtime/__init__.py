"""A job's start and end, and all that touches the process: signals, exit hooks, output, threads."""
