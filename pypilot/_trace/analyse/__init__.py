"""Works out from a trace who waited for whom, where the time went and how the run ended."""
