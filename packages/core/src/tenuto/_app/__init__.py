"""One app's settings, registry and connection."""
