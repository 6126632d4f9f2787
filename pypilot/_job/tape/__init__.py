"""The recording of -pisvc=r: for each rank and job, a tape of all that it received."""
