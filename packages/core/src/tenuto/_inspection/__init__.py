"""Seeing and steering workflows by hand. The commands and Django's admin share it."""
