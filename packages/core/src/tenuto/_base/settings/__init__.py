"""What an app may configure, and where the values come from."""
