"""The facade: what an app calls, and the list of features."""
