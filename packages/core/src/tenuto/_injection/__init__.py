"""Giving activities their dependencies, from whichever container the app has."""
