"""Maps: one activity for each of many items."""
