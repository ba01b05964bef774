"""Schedules, declared or set at run time."""
