"""Sepsis, predicted at every hour."""
