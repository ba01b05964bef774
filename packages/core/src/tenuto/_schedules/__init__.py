"""Declared schedules against the server's."""
