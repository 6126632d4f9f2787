"""`steward estimate`, `stats` and `evaluate`: the commands that only read plans and records."""
