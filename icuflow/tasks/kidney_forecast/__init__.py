"""Kidney function at later days, from each day on which it was measured."""
