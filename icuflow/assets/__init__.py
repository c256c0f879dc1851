"""Dagster definitions made from a study. The CLI, the UI and schedules all run these."""
