"""Progress and events."""
