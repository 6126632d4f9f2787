"""The one way to start a job, follow it to its end, and ask what it is doing."""
