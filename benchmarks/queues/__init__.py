"""The same job in each of the peers."""
