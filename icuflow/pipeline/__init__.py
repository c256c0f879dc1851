"""From raw files to cohorts, representations and metrics: plain functions over files."""
