"""Transactional activities, whose writes happen once."""
