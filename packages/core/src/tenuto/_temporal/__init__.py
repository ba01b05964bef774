"""The object that an app holds."""
