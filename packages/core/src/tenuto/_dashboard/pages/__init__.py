"""A module for each page, with its `show` and, if it has actions, its `act`."""
