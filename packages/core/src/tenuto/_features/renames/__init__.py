"""`aliases`: workflows that called an activity under an earlier name still replay."""
