"""Acute kidney injury, predicted at every hour."""
