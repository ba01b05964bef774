"""Inspecting and controlling workflows by hand, for the commands and Django's admin."""
