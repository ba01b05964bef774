"""The connection to the server, and what its answers mean."""
