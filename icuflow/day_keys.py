"""What the writer of `daily.pt` and the models that read it agree on."""

DAYS_IN_KEY = 2**20
"""A day's key is its record's number times this, plus the day of that record."""
NEVER = 2**15 - 1
"""The days since a variable was measured, if it never was."""
