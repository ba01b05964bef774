"""Semaphores and rate limits."""
