"""The executor: futures, maps, seeds, workers, and the use of the journal."""
