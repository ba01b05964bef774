"""Jobs: one activity in the background, as a small workflow."""
