"""Keeps outputs on disk, keyed on their inputs, settings and code. Knows nothing of studies."""
