"""The SQLite file of tasks and attempts that the farm and steward keep."""
