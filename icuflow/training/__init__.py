"""Fits, searches, scoring and bundles: what the steps about models run."""
