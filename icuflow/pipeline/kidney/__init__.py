"""Cohorts and series for the two kidney tasks."""
