"""Who sends what, and who waits for whom. There are no signals, threads or clocks here."""
