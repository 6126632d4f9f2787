"""The part of the watch that runs in each rank."""
