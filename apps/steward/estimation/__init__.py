"""Learning what tasks need from the records of those that ran."""
