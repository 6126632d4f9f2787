"""Times pypilot beside its peers. `python -m benchmarks [NAME...]` runs the bench_* modules."""
