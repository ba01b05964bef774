"""Running workflows and activities."""
