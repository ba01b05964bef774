"""`./dev soak`. docs/guarantees.md says what it does."""
