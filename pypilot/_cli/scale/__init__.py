"""`pypilot scale`: time, speedup and efficiency against the number of processes."""
