"""Concepts that are computed from others, from what was known at each moment."""
