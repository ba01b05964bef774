"""Batched jobs: many small ones as one run. The outbox gathers them."""
