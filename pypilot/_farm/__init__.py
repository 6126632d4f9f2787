"""The task pool, its journal, and the measuring of tasks."""
