"""The hours left in the unit, predicted at every hour."""
