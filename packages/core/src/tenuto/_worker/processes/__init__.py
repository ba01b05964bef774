"""`process=True`: attempts that run in child processes."""
