"""Kidney failure after a number of evenly spaced visits."""
