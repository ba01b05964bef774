"""What ./dev runs, and the servers that it shares with the tests."""
